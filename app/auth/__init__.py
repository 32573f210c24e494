"""Proving who someone is: passwords, single sign-on, logging in, and accepting invitations."""
