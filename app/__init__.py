"""Trainboard: a self-hosted dashboard for training runs."""
