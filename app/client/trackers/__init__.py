"""Reads the histories of other trackers on the user's side, and sends them a run at a time."""
