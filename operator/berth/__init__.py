"""Berth: a Kubernetes scheduler with the placement control of an HPC batch system."""
