"""Brings a database to the current schema."""

from functools import cache
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from ..domain.access import OWNER
from ..domain.errors import ConflictError
from .database import Database
from .tables import metadata


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", str(files("trainboard.migrations")).replace("%", "%%"))
    return config


@cache
def known_versions() -> list[str]:
    """Oldest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()][::-1]


def version_of(connection: Connection) -> str | None:
    """None for an empty database."""
    version = MigrationContext.configure(connection).get_current_revision()
    if version is not None and version not in known_versions():
        raise ConflictError(
            f"The data has format {version}, from a newer Trainboard than this one (format {known_versions()[-1]}), "
            "and was left as it is; upgrade Trainboard."
        )
    return version


def migrate(database: Database, target: str | None = None, *, keep_copy: bool = True) -> None:
    """All migrations share one write transaction, so they apply whole, and once when several workers start."""
    target = target or known_versions()[-1]
    with database.reading(OWNER) as session:
        if version_of(session.connection()) == target:
            return
    with database.migrating() as connection:
        version = version_of(connection)
        if keep_copy and version not in (None, target):
            database.backend.keep_copy(f"format-{version}")
        command.upgrade(alembic_config(connection), target)
