"""`flowmodes sense`: the present snapshot from the recent readings of a few sensors."""
