"""`flowmodes forecast`: the next snapshots from the last few."""
