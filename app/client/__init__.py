"""What runs on the training machine. It loads nothing of the server."""
