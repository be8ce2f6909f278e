"""The run folder: fitting, checkpoints, results and loading."""
