"""Encoder and decoder pairs, as plain PyTorch modules."""
