"""Figures, as free functions of labelled arrays."""
