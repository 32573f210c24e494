"""The history page: every run, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from ...charts.preview import Stroke, sparkline_of
from ...domain.metrics import Statistics
from ...store import codec, metrics, runs
from ..dependencies import Ctx
from ..rendering import Page, render

router = APIRouter(include_in_schema=False)

PAGE_SIZE = 50


@dataclass(frozen=True)
class Row:
    labels: runs.Labelled
    sparkline: Stroke | None
    curve: Statistics | None
    evaluation: Statistics | None


@dataclass(frozen=True)
class HistoryPage(Page):
    template = "history.html"
    rows: Sequence[Row]
    total: int
    page: int
    last_page: int
    upload_url: str


@router.get("/")
def show_history(ctx: Ctx, page: Annotated[int, Query(ge=1, le=10**9)] = 1) -> Response:
    with ctx.database.reading() as session:
        total, found = runs.newest_first(session, None, PAGE_SIZE, (page - 1) * PAGE_SIZE)
        headlines = metrics.headlines_of(session, found)
        rows = [_row(labels, headlines[labels.run.id]) for labels in runs.labelled(session, found)]
    last_page = max(-(-total // PAGE_SIZE), 1)
    if page > last_page:
        return RedirectResponse(f"?page={last_page}")
    return render(ctx.request, HistoryPage(rows, total, page, last_page, ctx.url("/runs")))


@router.get("/runs")
def lead_to_history(ctx: Ctx) -> Response:
    return RedirectResponse(ctx.url("/"))


def _row(labels: runs.Labelled, statistics: dict[str, Statistics]) -> Row:
    run = labels.run
    return Row(
        labels,
        sparkline=None if run.sparkline is None else sparkline_of(codec.unpack_points(run.sparkline)),
        curve=None if run.main_curve is None else statistics[run.main_curve],
        evaluation=None if run.main_evaluation is None else statistics[run.main_evaluation],
    )
