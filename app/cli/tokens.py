"""`trainboard token`."""

from typing import Annotated

import typer

from .local import DataDir, local_transaction
from .terminal import print_table

app = typer.Typer(no_args_is_help=True, help="Manage API tokens, directly in the database.")


@app.command()
def create(
    user: str,
    name: Annotated[str, typer.Option(help="Where it will be used.")] = "command line",
    upload_only: Annotated[bool, typer.Option("--upload-only", help="It can upload, and read nothing.")] = False,
    _: DataDir = None,
) -> None:
    """Print a new token, and nothing else. It can't be shown again."""
    from ..store.team import accounts, tokens

    with local_transaction() as session:
        secret = tokens.create(session, accounts.get(session, user), name, upload_only=upload_only)
    typer.echo(secret)


@app.command("list")
def list_tokens(user: str, _: DataDir = None) -> None:
    """List an account's tokens."""
    from ..store.team import accounts, tokens

    with local_transaction() as session:
        found = tokens.of_account(session, accounts.get(session, user))
    rows = [(one.id, one.name, "upload" if one.is_upload_only else "all", one.last_used_at or "never") for one in found]
    print_table(("Number", "Name", "Allows", "Last used"), rows)


@app.command()
def revoke(user: str, number: int, _: DataDir = None) -> None:
    """End a token, by its number in the list."""
    from ..store.team import accounts, tokens

    with local_transaction() as session:
        tokens.revoke(session, accounts.get(session, user), number)
    typer.echo("The token is revoked.")
