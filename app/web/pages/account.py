"""One's own password and API tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Response

from ...auth.login import log_in
from ...domain.errors import ConflictError
from ...domain.text import Name, Text
from ...store.tables import Account
from ...store.team import accounts, projects, tokens
from ..cookies import with_session
from ..dependencies import Context, Ctx, RowNumber
from ..templates import Page, render
from .forms import client_address, confirmed, submit
from .login import Field, Ways, require_passwords

router = APIRouter(prefix="/account", include_in_schema=False)


@dataclass(frozen=True)
class AccountPage(Page):
    template = "account.html"
    account: Account
    ways: Ways
    tokens: Sequence[tokens.Held]
    projects: Sequence[str]
    upload_command: str
    new_token: str | None
    password_changed: bool
    problem: str | None


@router.get("")
def show_account(ctx: Ctx, changed: bool = False) -> Response:
    return render(ctx.request, _page(ctx, password_changed=changed))


@router.post("/password")
def change_password(ctx: Ctx, current: Field = "", password: Field = "", repeated: Field = "") -> Response:
    def action() -> Response:
        require_passwords(ctx)
        secret = log_in(ctx.database, _own_name(ctx), current, client_address(ctx), confirmed(password, repeated))
        return with_session(ctx.request, ctx.redirect("/account?changed=1"), secret)

    return submit(ctx, action, lambda problem: _page(ctx, problem=problem))


@router.post("/tokens")
def create_token(
    ctx: Ctx,
    name: Annotated[Name, Form()],
    upload_only: Annotated[bool, Form()] = False,
    project: Annotated[Text, Form()] = "",
    days: Annotated[float | None, Form(gt=0, le=tokens.MOST_DAYS)] = None,
) -> Response:
    with ctx.writing() as session:
        account = accounts.get(session, _own_name(ctx))
        secret = tokens.create(session, account, name, upload_only=upload_only, project=project, days=days)
    return render(ctx.request, _page(ctx, new_token=secret))


@router.post("/tokens/{token_id}/revoke")
def revoke_token(ctx: Ctx, token_id: RowNumber) -> Response:
    with ctx.writing() as session:
        tokens.revoke(session, accounts.get(session, _own_name(ctx)), token_id)
    return ctx.redirect("/account")


def _page(
    ctx: Context, *, new_token: str | None = None, password_changed: bool = False, problem: str | None = None
) -> AccountPage:
    with ctx.reading() as session:
        account = accounts.get(session, _own_name(ctx))
        own, names = tokens.held_by(session, account), projects.names(session)
    return AccountPage(account, Ways.of(ctx), own, names, ctx.upload_command(), new_token, password_changed, problem)


def _own_name(ctx: Context) -> str:
    if ctx.caller.name is None:
        raise ConflictError("This server has no account yet; create the first one on the team page.")
    return ctx.caller.name
