"""`trainboard backup` and `trainboard restore`."""

from contextlib import closing
from pathlib import Path

import click

from .failures import explained
from .local import data_dir_option
from .terminal import PATH


@click.command()
@click.argument("file", type=PATH)
@data_dir_option
def backup(file: Path) -> None:
    """Write the whole history to one file. The server can keep running."""
    from ..backup.archive import write_backup
    from ..settings import Settings
    from ..store.database import Database

    with explained("Can't back up"), closing(Database(Settings())) as database:
        runs = write_backup(database, file)
    click.echo(f"Backed up {_runs(runs)} from {database.backend.location} to {file}")


@click.command()
@click.argument("file", type=PATH)
@data_dir_option
def restore(file: Path) -> None:
    """Check a backup, then read it into an empty database: SQLite or PostgreSQL, whichever it came from."""
    from ..backup.archive import restore_backup
    from ..settings import Settings

    with explained("Can't restore"):
        runs, problem = restore_backup(Settings(), file)
    click.echo(f"Restored {_runs(runs)}.")
    if problem:
        click.echo(f"The files stay in the database until the bucket takes them. {problem}", err=True)


def _runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count:,} runs"
