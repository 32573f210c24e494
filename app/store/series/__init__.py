"""Columns of numbers, stored as compressed chunks."""
