"""Alembic migrations, installed as `trainboard.migrations`."""
