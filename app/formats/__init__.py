"""Bytes to domain objects: one module per producer, listed in `readers`."""
