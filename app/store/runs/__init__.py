"""Runs, their sources, and all that is derived from those."""
