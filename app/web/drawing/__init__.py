"""Loads the curves that the charts of a run or a comparison draw."""
