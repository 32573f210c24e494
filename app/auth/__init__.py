"""Proving who someone is: passwords, logging in, and accepting invitations."""
