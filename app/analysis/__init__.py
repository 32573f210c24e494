"""Pure functions from domain objects to domain objects."""
