"""From a Zarr store to the scaled fluctuations that models see."""
