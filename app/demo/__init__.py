"""A generated sweep, so that a newcomer sees every feature at once."""
