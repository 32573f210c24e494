"""`trainboard login` and `logout`."""

import sys
from contextlib import closing, suppress

import click

from ..domain.errors import ForbiddenError
from .failures import explained
from .terminal import say


@click.command()
@click.argument("url", required=False)
@click.option("--token-stdin", is_flag=True, help="Read the token from standard input.")
def login(url: str | None, token_stdin: bool) -> None:
    """Keep a server's address and a token for it, in a file that only you can read."""
    from ..client.connection import Connection, Server
    from ..client.credentials import Credentials

    named = Server.of(url)
    if token_stdin or not sys.stdin.isatty():
        token = sys.stdin.readline()
    else:
        token = click.prompt(f"Token, from {named}/account", "", hide_input=True, show_default=False, err=True)
    server = Server(named.url, token.strip() or None)
    with explained(), closing(Connection(server, timeout=30)) as connection:
        # It stores nothing, and is all that an upload-only token may do. A viewer's may only read.
        with suppress(ForbiddenError):
            may_write = False
            connection.json("POST", "/api/live", json={"job": "0" * 32})
            may_write = True
        if not may_write:
            connection.json("GET", "/api/runs", params={"limit": 1})
        saved = Credentials.load()
        saved.url = server.url
        saved.tokens |= {server.url: server.token} if server.token else {}
        saved.save()
    say(f"Logged in to {server}{'' if may_write else ', for reading only'}. That is kept in {saved.file()}.")


@click.command()
@click.argument("url", required=False)
def logout(url: str | None) -> None:
    """Forget a server and its token. The token itself stays valid until it is revoked."""
    from ..client.connection import Server
    from ..client.credentials import Credentials

    server, saved = Server.of(url), Credentials.load()
    saved.tokens.pop(server.url, None)
    saved.url = None if saved.url == server.url else saved.url
    with explained():
        saved.save()
    say(f"Logged out of {server}.")
