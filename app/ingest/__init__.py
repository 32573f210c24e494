"""The ways in, each of which turns a request into sources for the writer."""
