"""Judges a run from the API server's history alone. It imports nothing of Berth's, so shares no mistake."""
