"""One portable file that holds a whole history."""
