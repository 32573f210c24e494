"""`/compare`: several runs side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlmodel import Session

from ...analysis.comparing.differences import differing_settings, has_mixed_scales, telling_settings, value_key
from ...analysis.curves.axes import XAxis
from ...charts.figure import figure_of
from ...charts.lines import Style
from ...charts.plan import PagePlan, plan_page
from ...charts.scatter import Dot, scatter_of
from ...domain.errors import BadInputError
from ...domain.limits import MAX_COMPARED
from ...domain.metrics import curves_of
from ...domain.text import Verbatim
from ...filters import tree
from ...runs.provenance import training_environments
from ...store.runs import metrics, revisions, runs
from ...store.tables import Run
from ...store.team import shares
from ...store.team.shares import Share
from ..dependencies import Context, Ctx
from ..drawing.drawn import Drawn, report_budget
from ..drawing.of_comparison import BY_SEEDS, BY_TAG, Compared, Comparison, ComparisonView, Group
from ..replies import StrictJson
from ..templates import Page, render
from .comparison_tables import Table, at_best_table, best_first, best_steps, commonest, ranked_metrics, results_table

router = APIRouter(prefix="/compare", include_in_schema=False)

_MOST_CODE_ROWS = 40

# Values with their labels.
Choices = Sequence[tuple[str, str]]


class ComparisonParameters(ComparisonView):
    run: list[str] = Field([], description=f"The ids of 2 to {MAX_COMPARED} runs.")
    baseline: str = Field("", description="The run that differences are measured from; the first by default.")
    setting: Verbatim = Field("", description="The scatter plot's x.")
    against: Verbatim = Field("", description="The scatter plot's y: a metric, as in a filter.")


class ComparisonFigure(ComparisonParameters):
    metric: Verbatim


@dataclass(frozen=True)
class Scatter:
    setting: str
    against: tree.Field
    drawn: Drawn


@dataclass(frozen=True)
class ComparisonPage(Page):
    template = "comparison.html"
    runs: Sequence[Compared]
    ranked: Sequence[Compared]
    winner: Compared | None
    looks: Mapping[Compared, Style]
    groups: Sequence[Group]
    baseline: Compared
    view: ComparisonView
    axes: Sequence[XAxis]
    plan: PagePlan
    drawn: Mapping[str, Drawn]
    mixed_scales: Sequence[str]
    results: Table
    judged_by: str | None
    best_steps: Mapping[Compared, int]
    at_best: Table
    # For each setting that differs, the runs in which it is not the baseline's.
    differences: Mapping[str, set[Compared]]
    # For each part of the environment that differs, each run's value.
    code_differences: Mapping[str, Mapping[Compared, Any]]
    scatter: Scatter | None
    group_choices: Choices
    baseline_choices: Choices
    setting_choices: Choices
    metric_choices: Choices
    is_private: bool
    run_query: str
    shares: Sequence[Share]
    path: str
    data_path: str
    revision: str


@router.get("")
def show_comparison(ctx: Ctx, query: Annotated[ComparisonParameters, Query()]) -> Response:
    return render(ctx.request, comparison_page(ctx, query))


@router.get("/figure")
def get_comparison_figure(ctx: Ctx, query: Annotated[ComparisonFigure, Query()]) -> Response:
    with ctx.reading() as session:
        found = _runs(session, query.run)
        comparison = Comparison(session, found, metrics.for_chart(session, found, query.metric), query)
        return StrictJson(figure_of(comparison.load(comparison.common_name(query.metric))))


def comparison_page(
    ctx: Context, query: ComparisonParameters, *, shared_at: str = "", as_report: bool = False
) -> ComparisonPage:
    with ctx.reading() as session:
        found = _runs(session, query.run)
        comparison = Comparison(session, found, metrics.of_runs(session, found), query)
        compared = comparison.runs
        baseline = next((one for one in compared if one.run.public_id == query.baseline), compared[0])
        main_curve = commonest([one.common_name(one.run.main_curve) for one in compared])
        main_evaluation = commonest([one.common_name(one.run.main_evaluation) for one in compared])
        names = ranked_metrics(compared, main_evaluation, main_curve)
        curves = sorted({name for one in compared for name in curves_of(one.metrics)})
        plan = plan_page(curves, main_curve, main_evaluation, _constant(compared, curves), one_metric_each=True)
        if as_report:
            loaded = [comparison.load(chart.metrics[0], report_budget(plan)) for chart in plan.charts]
        else:
            # The others are fetched once the page is there.
            loaded = [comparison.load(name) for name in {main_curve, main_evaluation} if name in curves]
        judged_by = next((name for name in (main_evaluation, main_curve) if best_steps(compared, name)), None)
        ranked, winner = best_first(compared, judged_by)
        steps = best_steps(ranked, judged_by)
        differing = differing_settings([one.config for one in compared])
        settings = list(dict.fromkeys([*differing, *(name for one in compared for name in one.config)]))
        return ComparisonPage(
            runs=compared,
            ranked=ranked,
            winner=winner,
            looks={one: comparison.look_of(one) for one in compared},
            groups=comparison.groups,
            baseline=baseline,
            view=comparison.view,
            axes=comparison.axes,
            plan=plan,
            drawn={chart.metric: Drawn.of(chart, with_preview=not as_report) for chart in loaded},
            mixed_scales=[
                name
                for name in names
                if has_mixed_scales(name, [one.metrics[name] for one in compared if name in one.metrics])
            ],
            results=results_table(compared, baseline, names),
            judged_by=judged_by,
            best_steps=steps,
            at_best=at_best_table(session, steps, baseline, names),
            group_choices=[
                ("", "nothing"),
                (BY_SEEDS, "all but the seed"),
                (BY_TAG, "tag"),
                *((str(tree.Field("setting", one)), one) for one in differing),
            ],
            baseline_choices=[(one.run.public_id, one.style.label) for one in compared],
            setting_choices=[(name, name) for name in settings],
            metric_choices=[(str(field), str(field)) for field in _metric_fields(compared, names)],
            is_private=any(one.is_private for one in compared),
            run_query=urlencode({"run": [] if shared_at else [run.public_id for run in found]}, doseq=True),
            differences={name: _unlike(baseline, compared, name) for name in differing},
            code_differences={} if shared_at or as_report else _code_differences(session, compared),
            scatter=_scatter(comparison, query, settings, names) if settings and names else None,
            shares=[] if shared_at or as_report else shares.of_runs(session, found),
            path=shared_at or "/compare",
            data_path=shared_at or "/api/compare",
            revision=revisions.combined(run.revision for run in found),
        )


def _runs(session: Session, ids: Sequence[str]) -> list[Run]:
    ids = list(dict.fromkeys(ids))
    if not 2 <= len(ids) <= MAX_COMPARED:
        raise BadInputError(
            f"A comparison takes 2 to {MAX_COMPARED} runs, not {len(ids)}; tick them on the history page."
        )
    return runs.get_all(session, ids)


def _constant(compared: Sequence[Compared], curves: Sequence[str]) -> set[str]:
    """Those that have one and the same value in every run."""
    found = {name: [one.metrics[name] for one in compared if name in one.metrics] for name in curves}
    return {name for name, each in found.items() if all(one.is_constant and one.last == each[0].last for one in each)}


def _unlike(baseline: Compared, compared: Sequence[Compared], setting: str) -> set[Compared]:
    keys = {one: value_key(one.config[setting]) if setting in one.config else None for one in compared}
    return {one for one in compared if keys[one] != keys[baseline]}


def _code_differences(session: Session, compared: Sequence[Compared]) -> dict[str, dict[Compared, Any]]:
    """Among the runs that tell what made them."""
    found = training_environments(session, [one.run for one in compared])
    told = {one: found[one.run.id].comparable() for one in compared if one.run.id in found}
    names = differing_settings(list(told.values()))[:_MOST_CODE_ROWS]
    return {name: {one: values.get(name) or "none" for one, values in told.items()} for name in names}


def _metric_fields(compared: Sequence[Compared], names: Sequence[str]) -> list[tree.Field]:
    directed = {name for one in compared for name, found in one.metrics.items() if found.direction and found.count}
    return [
        tree.Field("metric", name, kind) for name in names for kind in ((None, "last") if name in directed else (None,))
    ]


def _scatter(
    comparison: Comparison, query: ComparisonParameters, settings: Sequence[str], names: Sequence[str]
) -> Scatter:
    compared = comparison.runs
    setting = query.setting or next(iter(telling_settings([one.config for one in compared])), settings[0])
    against = tree.Field.parse(query.against) if query.against else tree.Field("metric", names[0])
    name, dots = comparison.common_name(against.name), []
    for one in compared:
        value = one.metrics[name].pick(against.statistic) if name in one.metrics else None
        if setting in one.config and value is not None and math.isfinite(value):
            dots.append(Dot(comparison.look_of(one), one.config[setting], value))
    return Scatter(setting, against, Drawn(scatter_of(setting, str(against), dots, len(compared) - len(dots))))
