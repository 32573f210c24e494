"""The `trainboard` command: one module per group of commands."""

from importlib.metadata import version
from importlib.util import find_spec
from typing import Annotated

import typer

from .history import export, ls, show
from .login import login, logout
from .mark import mark
from .push import push
from .weights import manifest, verify

_HAS_SERVER = find_spec("..main", __name__) is not None
_SERVER_COMMANDS = ("serve", "check", "demo", "backup", "restore", "user", "token")

# A traceback's local variables could hold a database password.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _needs_the_server(context: typer.Context) -> None:
    """Needs the whole of Trainboard."""
    typer.echo(
        f"`trainboard {context.info_name}` needs the whole of Trainboard, and this is trainboard-client. "
        "In a clone, install it with `pip install .` on Python 3.11 or newer.",
        err=True,
    )
    raise typer.Exit(2)


for command in (push, ls, show, export, mark, manifest, verify, login, logout):
    app.command()(command)
if _HAS_SERVER:
    from . import tokens, users
    from .backup import backup, restore
    from .check import check
    from .demo import demo
    from .serve import serve

    for own in (serve, check, demo, backup, restore):
        app.command()(own)
    app.add_typer(users.app, name="user")
    app.add_typer(tokens.app, name="token")
else:
    for name in _SERVER_COMMANDS:
        anything = {"allow_extra_args": True, "ignore_unknown_options": True}
        app.command(name, context_settings=anything, add_help_option=False, hidden=True)(_needs_the_server)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("trainboard" if _HAS_SERVER else "trainboard-client"))
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A self-hosted dashboard for training runs."""
