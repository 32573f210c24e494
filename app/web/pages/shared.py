"""What a share link opens. The guard has checked the secret, and the session sees nothing but the link's runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from ...store import shares
from ..api.export import export_csv
from ..api.series import TailParameters
from ..dependencies import Context, Ctx
from .run import FigureParameters, get_figure, render_run

router = APIRouter(prefix="/share/{secret}", include_in_schema=False)


@router.get("")
def show_shared(ctx: Ctx, secret: str, tails: bool = False) -> Response:
    return render_run(ctx, _run_id(ctx), tails=tails, shared_at=f"/share/{secret}")


@router.get("/figure")
def get_shared_figure(ctx: Ctx, query: Annotated[FigureParameters, Query()]) -> Response:
    return get_figure(ctx, _run_id(ctx), query)


@router.get("/export.csv")
def export_shared_csv(ctx: Ctx, query: Annotated[TailParameters, Query()]) -> Response:
    return export_csv(ctx, _run_id(ctx), query)


def _run_id(ctx: Context) -> str:
    with ctx.reading() as session:
        return shares.shared_runs(session)[0].public_id
