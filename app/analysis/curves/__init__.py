"""From logs to curves, and what is computed on a curve."""
