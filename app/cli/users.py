"""`trainboard user`."""

import sys
from typing import Annotated

import typer

from ..domain.access import Role
from .failures import explained
from .local import DataDir, local_transaction
from .terminal import print_table

app = typer.Typer(no_args_is_help=True, help="Manage accounts, directly in the database.")

FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


@app.command()
def add(name: str, role: Annotated[Role, typer.Option()], from_stdin: FromStdin = False, _: DataDir = None) -> None:
    """Create an account. From the first one on, the server asks everyone to log in."""
    from ..store.team import accounts

    password_hash = _ask_for_password(from_stdin)
    with local_transaction(create=True) as session:
        account = accounts.create(session, name, role, password_hash)
        has_admin = any(one.role == Role.ADMIN for one in accounts.everyone(session))
    typer.echo(f"Created the {role} {account.name}.")
    if not has_admin:
        typer.echo("Nobody can invite others yet. For that: trainboard user add NAME --role admin", err=True)


@app.command("list")
def list_accounts(_: DataDir = None) -> None:
    """List the accounts."""
    from ..store.team import accounts

    with local_transaction() as session:
        everyone = accounts.everyone(session)
    rows = [(one.name, one.role, "disabled" if one.is_disabled else "active", one.created_at) for one in everyone]
    print_table(("Name", "Role", "State", "Created"), rows)


@app.command()
def password(name: str, from_stdin: FromStdin = False, _: DataDir = None) -> None:
    """Set a password, and end that account's sessions."""
    from ..store.team import accounts, logins

    password_hash = _ask_for_password(from_stdin)
    with local_transaction() as session:
        accounts.set_password(session, accounts.get(session, name), password_hash)
        logins.forget_attempts(session, name)
    typer.echo("The password is set.")


@app.command("role")
def change_role(name: str, role: Role, _: DataDir = None) -> None:
    """Change an account's role."""
    from ..store.team import accounts

    with local_transaction() as session:
        accounts.set_role(session, accounts.get(session, name), role)
    typer.echo(f"The role is now {role}.")


@app.command()
def disable(name: str, _: DataDir = None) -> None:
    """Lock an account out, and end its sessions, tokens and share links."""
    from ..store.team import accounts

    with local_transaction() as session:
        accounts.disable(session, accounts.get(session, name))
    typer.echo("The account is disabled.")


@app.command()
def enable(name: str, _: DataDir = None) -> None:
    """Let a disabled account log in again."""
    from ..store.team import accounts

    with local_transaction() as session:
        accounts.get(session, name).is_disabled = False
    typer.echo("The account is enabled.")


def _ask_for_password(from_stdin: bool) -> str:
    """Returns its hash."""
    from ..auth.passwords import hash_password

    if from_stdin:
        typed = sys.stdin.readline().rstrip("\r\n")
    else:
        typed = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    with explained():
        return hash_password(typed)
