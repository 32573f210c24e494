"""Brings a database to the current schema."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from .database import Database
from .tables import metadata


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", str(files("trainboard.migrations")).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """All migrations share one write transaction, so they apply whole, and once when several workers start."""
    with database.writing() as session:
        command.upgrade(alembic_config(session.connection()), "head")
