"""Using the store without a web server in front."""
