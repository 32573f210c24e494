"""What the commands that talk to a server share. httpx loads late, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from .failures import explained

if TYPE_CHECKING:
    from ..client.connection import Connection

UPLOAD_SECONDS = 600

url_option = click.option("--url", help="The server. By default TRAINBOARD_URL, else that of `login`.")
run_argument = click.argument("run", metavar="ID")


@contextmanager
def connected(url: str | None, *, exit_code: int = 1, timeout: float = 60) -> Iterator["Connection"]:
    from ..client.connection import Connection, Server

    with explained(exit_code=exit_code), closing(Connection(Server.of(url), timeout)) as connection:
        yield connection
