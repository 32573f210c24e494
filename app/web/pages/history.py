"""The history page: every run, newest first."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response

from ...charts.preview import Stroke, sparkline_of
from ...domain.metrics import Statistics
from ...domain.text import Text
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
    project: str
    upload_command: str


@router.get("/")
def show_history(ctx: Ctx, page: Annotated[int, Query(ge=1, le=10**9)] = 1, project: Text = "") -> Response:
    with ctx.reading() as session:
        total, found = runs.newest_first(session, project or None, PAGE_SIZE, (page - 1) * PAGE_SIZE)
        headlines = metrics.headlines_of(session, found)
        rows = [_row(labels, headlines[labels.run.id]) for labels in runs.labelled(session, found)]
    last_page = max(-(-total // PAGE_SIZE), 1)
    if page > last_page:
        return ctx.redirect(f"/?{urlencode({'page': last_page, 'project': project})}")
    return render(
        ctx.request,
        HistoryPage(
            rows,
            total,
            page,
            last_page,
            project,
            ctx.upload_command(f"--form-string {shlex.quote(f'project={project}')} " if project else ""),
        ),
    )


@router.get("/runs")
def lead_to_history(ctx: Ctx) -> Response:
    return ctx.redirect("/")


def _row(labels: runs.Labelled, statistics: dict[str, Statistics]) -> Row:
    run = labels.run
    return Row(
        labels,
        sparkline=None if run.sparkline is None else sparkline_of(codec.unpack_points(run.sparkline)),
        curve=None if run.main_curve is None else statistics[run.main_curve],
        evaluation=None if run.main_evaluation is None else statistics[run.main_evaluation],
    )
