"""Reads the bytes of a file as sources, with one module for each producer. `registry` lists them."""
