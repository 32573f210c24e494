"""The rules that read a run, one file each. `rules.py` lists them."""
