"""Logging in and out, and the page behind an invitation or reset link."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Query, Response

from ...auth.login import accept_invitation, log_in
from ...domain.access import Role
from ...store.team import accounts, invitations, logins
from ..cookies import SESSION_COOKIE, with_session
from ..dependencies import Context, Ctx
from ..templates import Page, render
from .forms import client_address, confirmed, submit

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]
Next = Annotated[str, Query(alias="next")]


@dataclass(frozen=True)
class LoginPage(Page):
    template = "login.html"
    name: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class InvitationPage(Page):
    template = "invitation.html"
    role: Role
    is_first: bool
    # Set for a reset link.
    account_name: str | None
    name: str
    problem: str | None


@router.get("/login")
def show_login(ctx: Ctx, wanted: Next = "/") -> Response:
    return render(ctx.request, LoginPage()) if ctx.caller.is_guest else ctx.redirect(_own_path(wanted))


@router.post("/login")
def submit_login(ctx: Ctx, name: Field = "", password: Field = "", wanted: Next = "/") -> Response:
    def action() -> Response:
        secret = log_in(ctx.database, name, password, client_address(ctx))
        return with_session(ctx.request, ctx.redirect(_own_path(wanted)), secret)

    return submit(ctx, action, lambda problem: LoginPage(name, problem))


@router.post("/logout")
def log_out(ctx: Ctx) -> Response:
    with ctx.writing() as session:
        logins.end(session, ctx.request.cookies.get(SESSION_COOKIE, ""))
    return with_session(ctx.request, ctx.redirect("/login"), None)


@router.get("/invite/{secret}")
def show_invitation(ctx: Ctx, secret: str) -> Response:
    return render(ctx.request, _invitation_page(ctx, secret))


@router.post("/invite/{secret}")
def submit_invitation(ctx: Ctx, secret: str, name: Field = "", password: Field = "", repeated: Field = "") -> Response:
    def action() -> Response:
        cookie = accept_invitation(ctx.database, secret, name, confirmed(password, repeated))
        return with_session(ctx.request, ctx.redirect("/"), cookie)

    return submit(ctx, action, lambda problem: _invitation_page(ctx, secret, name, problem))


def _invitation_page(ctx: Context, secret: str, name: str = "", problem: str | None = None) -> InvitationPage:
    with ctx.reading() as session:
        invitation = invitations.get(session, secret)
        account_name = accounts.names_of(session, [invitation.account_id]).get(invitation.account_id)
        return InvitationPage(Role(invitation.role), not accounts.any_exist(session), account_name, name, problem)


def _own_path(wanted: str) -> str:
    """A link to the login page must not be able to send people on to another site."""
    is_own = wanted.startswith("/") and not wanted.startswith(("//", "/\\")) and wanted.isprintable()
    return wanted if is_own else "/"
