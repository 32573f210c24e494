"""The `trainboard` command: one module per group of commands."""

from importlib.metadata import version
from typing import Annotated

import typer

from . import tokens, users
from .backup import backup, restore
from .check import check
from .demo import demo
from .history import export, ls, show
from .login import login, logout
from .push import push
from .serve import serve
from .weights import manifest, verify

# A traceback's local variables could hold a database password.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve, push, check, ls, show, export, manifest, verify, login, logout, demo, backup, restore):
    app.command()(command)
app.add_typer(users.app, name="user")
app.add_typer(tokens.app, name="token")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("trainboard"))
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A self-hosted dashboard for training runs."""
