"""A run's page and report, and the figures that the page loads while one scrolls and zooms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from ...analysis.axes import XAxis
from ...analysis.headline import evaluations_among
from ...analysis.recommending import Recommendation, recommend
from ...analysis.summary import summary_rows
from ...charts.figure import figure_of
from ...charts.plan import PagePlan, curves_of, plan_chart, plan_page
from ...domain.errors import NotFoundError
from ...domain.findings import Diagnosis
from ...domain.metrics import REWARDS, Statistics
from ...domain.text import Verbatim
from ...ingest.reviewing import subject_of
from ...store import checkpoints, chunks, comments, findings, metrics, originals, runs, shares
from ...store.comments import Remark
from ...store.shares import Share
from ...store.tables import Branch, Original, Run
from ..dependencies import Context, Ctx
from ..drawing.drawn import Drawn, report_budget
from ..drawing.of_run import RunCharts, RunView
from ..rendering import Page, render
from ..replies import StrictJson
from .evaluations import EvaluationTable, evaluation_table
from .key_figures import KeyFigure, key_figures
from .ledger import LedgerTable, ledger_table

router = APIRouter(prefix="/runs", include_in_schema=False)

_MAX_SUMMARIES = 20
_MAX_CHOICES = 500


class RunFigure(RunView):
    metric: Verbatim


@dataclass(frozen=True)
class RunPage(Page):
    template = "run.html"
    labels: runs.Labelled
    key_figures: Sequence[KeyFigure]
    diagnosis: Diagnosis
    # The metrics that people can choose to judge the run by.
    judgeable: Sequence[str]
    view: RunView
    axes: Sequence[XAxis]
    plan: PagePlan
    drawn: Mapping[str, Drawn]
    tails: Sequence[Branch]
    resumes: Sequence[int]
    evaluations: EvaluationTable
    advice: Recommendation
    ledger: LedgerTable
    summaries: Sequence[tuple[int, Mapping[str, float]]]
    config: Mapping[str, Any]
    files: Sequence[Original]
    comments: Sequence[Remark]
    shares: Sequence[Share]
    # Where the page is, and where its exports are.
    path: str
    data_path: str
    upload_command: str


@router.get("/{run_id}")
def show_run(ctx: Ctx, run_id: str, view: Annotated[RunView, Query()]) -> Response:
    return render(ctx.request, run_page(ctx, run_id, view))


@router.get("/{run_id}/figure")
def get_run_figure(ctx: Ctx, run_id: str, query: Annotated[RunFigure, Query()]) -> Response:
    with ctx.reading_run(run_id) as (session, run):
        statistics = metrics.for_chart(session, [run], query.metric)[run.id]
        curves = curves_of(statistics)
        if query.metric not in curves:
            raise NotFoundError(f"Run {run_id} has no curve named {query.metric!r}; reload the page.")
        found, saved = findings.of_runs(session, [run])[run.id], checkpoints.steps_of(session, run)
        charts = RunCharts(session, run, statistics, query, comments.of_run(session, run), found, saved)
        plan = plan_chart(query.metric, curves if query.metric in (run.main_curve, run.main_evaluation) else [])
        return StrictJson(figure_of(charts.load(plan)))


def run_page(ctx: Context, run_id: str, view: RunView, *, shared_at: str = "", as_report: bool = False) -> RunPage:
    """`shared_at` is the path of the share link through which the run is seen. A report shows what that would."""
    is_for_outsiders = bool(shared_at) or as_report
    with ctx.reading_run(run_id) as (session, run):
        subject, diagnosis = subject_of(session, run), findings.of_run(session, run)
        statistics = subject.metrics
        remarks = [] if is_for_outsiders else comments.of_run(session, run)
        charts = RunCharts(
            session, run, statistics, view, remarks, diagnosis.findings, checkpoints.steps_of(session, run)
        )
        plan = plan_page(curves_of(statistics), run.main_curve, run.main_evaluation)
        if as_report:
            loaded = [charts.load(chart, report_budget(plan)) for chart in plan.charts]
        else:
            loaded = [charts.load(chart) for chart in plan.top]
        advice = recommend(subject, diagnosis.findings)
        return RunPage(
            labels=runs.labelled(session, [run])[0],
            key_figures=key_figures(run, statistics, len(subject.ledger.checkpoints), advice),
            diagnosis=diagnosis,
            judgeable=_judgeable(run, statistics),
            view=charts.view,
            axes=charts.axes,
            plan=plan,
            drawn={chart.metric: Drawn.of(chart, with_preview=not as_report) for chart in loaded},
            tails=charts.tails,
            resumes=charts.resumes,
            evaluations=evaluation_table(session, run, charts.current, statistics),
            advice=advice,
            ledger=ledger_table(subject, advice),
            summaries=summary_rows(chunks.read_all(session, charts.current.id, in_summary=True))[-_MAX_SUMMARIES:],
            config=subject.config,
            files=[] if is_for_outsiders else originals.of_run(session, run),
            comments=remarks,
            shares=[] if is_for_outsiders else shares.of_runs(session, [run]),
            path=shared_at or f"/runs/{run_id}",
            data_path=shared_at or f"/api/runs/{run_id}",
            upload_command=ctx.upload_command(f"-F run={run_id} "),
        )


def _judgeable(run: Run, statistics: Mapping[str, Statistics]) -> list[str]:
    names = [run.main_evaluation, *evaluations_among(statistics)[:_MAX_CHOICES], *REWARDS, run.main_curve]
    return sorted({name for name in names if name is not None and name in statistics})
