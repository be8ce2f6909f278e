"""Puts a finished run to work: forecasts, and whole fields from a few sensors."""
