"""What a server does between requests."""
