"""Berth's resources as pydantic models: the one source of the CRDs and the reference docs."""
