"""People, projects, and what they share."""
