"""The decompositions: each maps samples to latents and back."""
