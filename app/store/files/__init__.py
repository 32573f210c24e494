"""Files, kept once by their hash."""
