"""Ranked, near-orthogonal modes of turbulent flows."""
