"""Read-only links to a run."""

from datetime import timedelta

from fastapi import APIRouter
from pydantic import Field

from ...store import shares
from ..dependencies import Ctx, RowNumber
from ..errors import NOT_FOUND, documented
from .schemas import Parameters, Reply, Time

router = APIRouter(prefix="/api/runs/{run_id}/shares", responses=NOT_FOUND)


class NewShare(Parameters):
    days: float = Field(7, gt=0, le=365, description="How long the link works.")


class Share(Reply):
    id: int
    created_by: str
    expires_at: Time


class CreatedShare(Share):
    url: str = Field(description="Given only this once.")


class ShareList(Reply):
    shares: list[Share]


@router.get("")
def list_shares(ctx: Ctx, run_id: str) -> ShareList:
    with ctx.reading_run(run_id) as (session, run):
        return ShareList(shares=list(map(Share.model_validate, shares.of_run(session, run))))


@router.post("", status_code=201, responses=documented({409: "The server has no account."}))
def create_share(ctx: Ctx, run_id: str, share: NewShare) -> CreatedShare:
    with ctx.writing_run(run_id) as (session, run):
        created, secret = shares.create(session, [run], timedelta(days=share.days))
    return CreatedShare(**vars(created), url=ctx.url(f"/share/{secret}"))


@router.delete("/{share_id}", status_code=204)
def revoke_share(ctx: Ctx, run_id: str, share_id: RowNumber) -> None:
    """For its maker or an admin."""
    with ctx.writing_run(run_id) as (session, run):
        shares.revoke(session, run, share_id)
