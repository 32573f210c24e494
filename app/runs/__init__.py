"""Finding or creating a run, writing to it, and reviewing it."""
