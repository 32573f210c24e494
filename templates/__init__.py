"""Jinja templates, installed as `trainboard.templates`."""
