"""Scores and statistics of plain arrays: no Lightning, no files."""
