"""POD and ICA as plain numerics."""
