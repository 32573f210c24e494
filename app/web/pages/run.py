"""A run's page, and the figures that it loads while one scrolls and zooms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from ...analysis.summary import summary_rows
from ...charts.figure import figure_of
from ...charts.plan import ChartGroup, ChartPlan, curves_of, plan_chart, plan_page
from ...charts.preview import Preview, preview_of
from ...domain.errors import NotFoundError
from ...domain.limits import MAX_STEP
from ...store import checkpoints, chunks, config, metrics, originals, runs
from ...store.tables import Branch, Original
from ..dependencies import Ctx
from ..rendering import Page, render
from ..replies import StrictJson
from .evaluations import EvaluationTable, evaluation_table
from .key_figures import KeyFigure, key_figures
from .run_charts import RunCharts

router = APIRouter(prefix="/runs", include_in_schema=False)

_MAX_SUMMARIES = 20

Step = Annotated[int, Query(ge=0, le=MAX_STEP)]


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
    upload_url: str


@router.get("/{run_id}")
def show_run(ctx: Ctx, run_id: str, tails: bool = False) -> Response:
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
            files=originals.of_run(session, run),
            upload_url=ctx.url("/runs"),
        )
    return render(ctx.request, page)


@router.get("/{run_id}/figure")
def get_figure(
    ctx: Ctx, run_id: str, metric: str, start: Step = 0, end: Step = MAX_STEP, tails: bool = False
) -> Response:
    with ctx.reading_run(run_id) as (session, run):
        statistics = metrics.of_runs(session, [run])[run.id]
        curves = curves_of(statistics)
        if metric not in curves:
            raise NotFoundError(f"Run {run_id} has no curve named {metric!r}; reload the page.")
        chart = RunCharts(session, run, statistics, with_tails=tails).load(plan_chart(metric, curves), start, end)
    return StrictJson(figure_of(chart))
