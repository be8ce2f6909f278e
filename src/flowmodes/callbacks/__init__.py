"""Lightning callbacks around the metrics and plots."""
