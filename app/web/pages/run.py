"""A run's page, and the figures that it loads while one scrolls and zooms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from ...analysis.summary import summary_rows
from ...charts.figure import figure_of
from ...charts.plan import ChartGroup, ChartPlan, curves_of, plan_chart, plan_page
from ...charts.preview import Preview, preview_of
from ...domain.errors import NotFoundError
from ...domain.limits import MAX_STEP
from ...store import checkpoints, chunks, config, metrics, originals, runs, shares
from ...store.comments import Remark
from ...store.shares import Share
from ...store.tables import Branch, Original
from ..api.series import MetricName
from ..dependencies import Context, Ctx
from ..rendering import Page, render
from ..replies import StrictJson
from .evaluations import EvaluationTable, evaluation_table
from .key_figures import KeyFigure, key_figures
from .run_charts import RunCharts

router = APIRouter(prefix="/runs", include_in_schema=False)

_MAX_SUMMARIES = 20


class FigureParameters(BaseModel):
    metric: MetricName
    start: int = Field(0, ge=0)
    end: int = Field(MAX_STEP, ge=0)
    tails: bool = False


@dataclass(frozen=True)
class DrawnChart:
    plan: ChartPlan
    preview: Preview
    figure: dict[str, Any]


@dataclass(frozen=True)
class RunPage(Page):
    template = "run.html"
    labels: runs.Labelled
    key_figures: Sequence[KeyFigure]
    top_charts: Sequence[DrawnChart]
    groups: Sequence[ChartGroup]
    tails: Sequence[Branch]
    shows_tails: bool
    evaluations: EvaluationTable
    ledger: checkpoints.Ledger
    summaries: Sequence[tuple[int, Mapping[str, float]]]
    config: Mapping[str, Any]
    files: Sequence[Original]
    comments: Sequence[Remark]
    shares: Sequence[Share]
    path: str
    data_path: str
    upload_command: str


@router.get("/{run_id}")
def show_run(ctx: Ctx, run_id: str, tails: bool = False) -> Response:
    return render_run(ctx, run_id, tails=tails)


def render_run(ctx: Context, run_id: str, *, tails: bool, shared_at: str | None = None) -> Response:
    """`shared_at` is the path of the share link through which the run is seen."""
    with ctx.reading_run(run_id) as (session, run):
        statistics = metrics.of_runs(session, [run])[run.id]
        charts = RunCharts(session, run, statistics, with_tails=tails)
        plan = plan_page(statistics, run.main_curve, run.main_evaluation)
        top = [(chart_plan, charts.load(chart_plan)) for chart_plan in plan.top]
        ledger = checkpoints.ledger_of(session, run)
        page = RunPage(
            labels=runs.labelled(session, [run])[0],
            key_figures=key_figures(run, statistics, len(ledger.checkpoints)),
            top_charts=[DrawnChart(chart_plan, preview_of(chart), figure_of(chart)) for chart_plan, chart in top],
            groups=plan.groups,
            tails=charts.tails,
            shows_tails=tails,
            evaluations=evaluation_table(session, run, charts.current, statistics),
            ledger=ledger,
            summaries=summary_rows(chunks.read_all(session, charts.current.id, in_summary=True))[-_MAX_SUMMARIES:],
            config=config.of_runs(session, [run])[run.id],
            files=[] if shared_at else originals.of_run(session, run),
            comments=charts.comments,
            shares=[] if shared_at else shares.of_run(session, run),
            path=shared_at or f"/runs/{run_id}",
            data_path=shared_at or f"/api/runs/{run_id}",
            upload_command=ctx.upload_command(f"-F run={run_id} "),
        )
    return render(ctx.request, page)


@router.get("/{run_id}/figure")
def get_figure(ctx: Ctx, run_id: str, query: Annotated[FigureParameters, Query()]) -> Response:
    with ctx.reading_run(run_id) as (session, run):
        statistics = metrics.for_chart(session, run, query.metric)
        curves = curves_of(statistics)
        if query.metric not in curves:
            raise NotFoundError(f"Run {run_id} has no curve named {query.metric!r}; reload the page.")
        charts = RunCharts(session, run, statistics, with_tails=query.tails)
        plan = plan_chart(query.metric, curves if query.metric in (run.main_curve, run.main_evaluation) else [])
        return StrictJson(figure_of(charts.load(plan, query.start, query.end)))
