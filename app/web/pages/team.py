"""The admins' page: accounts, invitations and resets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from ...domain.access import Role
from ...store.tables import Account, Invitation, Run
from ...store.team import accounts, invitations, shares
from ..dependencies import Context, Ctx, RowNumber
from ..templates import Page, render
from .forms import submit
from .login import Field

router = APIRouter(prefix="/team", include_in_schema=False)


@dataclass(frozen=True)
class NewLink:
    purpose: str
    url: str


@dataclass(frozen=True)
class TeamPage(Page):
    template = "team.html"
    accounts: Mapping[int, Account]
    invitations: Sequence[Invitation]
    links: Sequence[tuple[shares.Share, Sequence[Run]]]
    new_link: NewLink | None
    problem: str | None


@router.get("")
def show_team(ctx: Ctx) -> Response:
    return render(ctx.request, _page(ctx))


@router.post("/invitations")
def invite(ctx: Ctx, role: Annotated[Role, Form()]) -> Response:
    with ctx.writing() as session:
        path = f"/invite/{invitations.invite(session, role)}"
    if ctx.caller.account_id is None:
        return ctx.redirect(path)
    return render(ctx.request, _page(ctx, NewLink(f"Invitation for one {role}", ctx.url(path))))


@router.post("/invitations/{invitation_id}/withdraw")
def withdraw_invitation(ctx: Ctx, invitation_id: RowNumber) -> Response:
    with ctx.writing() as session:
        invitations.withdraw(session, invitation_id)
    return ctx.redirect("/team")


@router.post("/accounts")
def change_account(
    ctx: Ctx,
    name: Field,
    change: Annotated[Literal["role", "disable", "enable", "reset"], Form()],
    role: Annotated[Role | None, Form()] = None,
) -> Response:
    def action() -> Response:
        secret = None
        with ctx.writing() as session:
            account = accounts.get(session, name)
            match change:
                case "role":
                    accounts.set_role(session, account, role or Role(account.role))
                case "disable":
                    accounts.disable(session, account)
                case "enable":
                    account.is_disabled = False
                case "reset":
                    secret = invitations.reset_password(session, account)
        if secret is None:
            return ctx.redirect("/" if account.id == ctx.caller.account_id else "/team")
        return render(ctx.request, _page(ctx, NewLink(f"Reset link for {account.name}", ctx.url(f"/invite/{secret}"))))

    return submit(ctx, action, lambda problem: _page(ctx, problem=problem))


def _page(ctx: Context, new_link: NewLink | None = None, problem: str | None = None) -> TeamPage:
    with ctx.reading() as session:
        everyone = {account.id: account for account in accounts.everyone(session)}
        return TeamPage(everyone, invitations.pending(session), shares.all_current(session), new_link, problem)
