"""Learning-rate schedules, and recovering one from the logged rates."""
