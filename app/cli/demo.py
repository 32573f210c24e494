"""`trainboard demo`."""

import os
import signal
import sys
from contextlib import closing
from tempfile import TemporaryDirectory

import click

from .serve import port_option, serve


@click.command()
@port_option
def demo(port: int) -> None:
    """Serve a generated sweep from a throw-away history. Your own history is not touched."""
    from ..demo.sweep import fill
    from ..settings import Settings
    from ..store.database import Database
    from ..store.migrate import migrate

    # So that the folder goes on `kill` too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with TemporaryDirectory(prefix="trainboard-demo-") as folder:
        os.environ.update(TRAINBOARD_DATA_DIR=folder, TRAINBOARD_DATABASE_URL="", TRAINBOARD_PUBLIC_URL="")
        with closing(Database(Settings(), create=True)) as database:
            migrate(database)
            fill(database)
        click.echo("These runs are generated, and everything here is deleted when you stop the server.", err=True)
        click.get_current_context().invoke(serve, paths=(), port=port)
