"""Generated input for every parser of the project, and for the API of a real server on loopback."""
