"""The tables and every query. Functions take a session and never commit."""
