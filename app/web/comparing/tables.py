"""The tables of a comparison: one row per run."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlmodel import Session

from ...analysis.comparing.differences import has_mixed_scales
from ...domain.meaning.directions import Direction
from ...domain.meaning.roles import AXES, is_evaluation, is_rate, is_timing
from ...domain.wording import format_number
from ...store.series.excerpts import values_at
from ..drawing.of_comparison import Compared

_MAX_CELLS = 4000


@dataclass(frozen=True)
class Cell:
    value: float
    # From the baseline's value.
    difference: str = ""
    verdict: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class Column:
    metric: str
    statistic: str
    cells: Mapping[Compared, Cell]


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    metrics_left_out: int


def commonest(names: Sequence[str | None]) -> str | None:
    return next((name for name, _ in Counter(names).most_common() if name is not None), None)


def ranked_metrics(compared: Sequence[Compared], main_evaluation: str | None, main_curve: str | None) -> list[str]:
    """The ones that decide between runs first."""

    def rank(name: str) -> tuple[object, ...]:
        is_aside = is_timing(name) or name in AXES or name == "total_flos"
        return name != main_evaluation, name != main_curve, is_aside, not is_evaluation(name), name

    return sorted({name for one in compared for name in one.metrics}, key=rank)


def results_table(compared: Sequence[Compared], baseline: Compared, metrics: Sequence[str]) -> Table:
    metrics = [name for name in metrics if not (is_timing(name) or name in AXES or is_rate(name))]
    shown = metrics[: _MAX_CELLS // 2 // len(compared)]
    columns = []
    for name in shown:
        found = {one: one.metrics[name] for one in compared if name in one.metrics}
        direction = _direction(compared, name)
        bests = {one: statistics.best for one, statistics in found.items() if statistics.best is not None}
        if levels := _levels(list(found), name):
            columns.append(_column(name, "level", levels, baseline, direction))
        elif bests and any(statistics.count for statistics in found.values()):
            columns.append(_column(name, "best", bests, baseline, direction))
        lasts = {one: statistics.last for one, statistics in found.items()}
        columns.append(_column(name, "last", lasts, baseline, direction))
    return Table(columns, len(metrics) - len(shown))


def best_steps(compared: Sequence[Compared], by: str | None) -> dict[Compared, int]:
    found = ((one, one.metrics[by]) for one in compared if by is not None and by in one.metrics)
    return {one: best.best_step for one, best in found if best.count and best.best_step is not None}


def at_best_table(session: Session, steps: Mapping[Compared, int], baseline: Compared, metrics: Sequence[str]) -> Table:
    metrics = [name for name in metrics if any(name in one.metrics and one.metrics[name].count for one in steps)]
    shown = metrics[: _MAX_CELLS // max(len(steps), 1)]
    own_names = {one.own_names[name] for one in steps for name in shown if name in one.metrics}
    found = values_at(session, {one.curve.track_id: step for one, step in steps.items()}, own_names)
    columns = []
    for name in shown:
        each = ((one, found[one.curve.track_id].get(one.own_names.get(name, ""))) for one in steps)
        if values := {one: value for one, value in each if value is not None}:
            columns.append(_column(name, "", values, baseline, _direction(list(values), name)))
    return Table(columns, len(metrics) - len(shown))


def _direction(compared: Sequence[Compared], metric: str) -> Direction | None:
    """None unless the runs mean the same by the metric, so that no verdict compares unlike things."""
    found = [one.metrics[metric] for one in compared if metric in one.metrics]
    directions = {statistics.direction for statistics in found}
    return directions.pop() if len(directions) == 1 and not has_mixed_scales(metric, found) else None


def best_first(compared: Sequence[Compared], metric: str | None) -> tuple[list[Compared], Compared | None]:
    """The runs in that order, and the winner if there is one."""
    direction = None if metric is None else _direction(compared, metric)
    if metric is None or direction is None:
        return list(compared), None
    sign = 1 if direction is Direction.MIN else -1
    found = {one: one.metrics[metric].best for one in compared if metric in one.metrics}
    bests = {one: best * sign for one, best in (_levels(list(found), metric) or found).items() if best is not None}
    ranked = sorted(compared, key=lambda one: bests.get(one, math.inf))
    return ranked, ranked[0] if len(set(bests.values())) > 1 else None


def _levels(compared: Sequence[Compared], metric: str) -> dict[Compared, float]:
    """Empty unless each of the runs is judged by this metric's level."""
    judged = (one for one in compared if one.own_names[metric] == one.run.main_evaluation)
    levels = {one: one.run.level for one in judged if one.run.level is not None}
    return levels if len(levels) == len(compared) else {}


def _column(
    metric: str, statistic: str, values: Mapping[Compared, float], baseline: Compared, direction: Direction | None
) -> Column:
    finite = [value for value in values.values() if math.isfinite(value)]
    best = (min if direction is Direction.MIN else max)(finite) if direction and len(set(finite)) > 1 else None
    cells = {}
    for one, value in values.items():
        difference = value - values.get(baseline, math.nan)
        if one is baseline or not math.isfinite(difference) or not difference:
            cells[one] = Cell(value, is_best=value == best)
            continue
        verdict = "" if direction is None else "better" if (difference < 0) == (direction is Direction.MIN) else "worse"
        sign = "+" if difference > 0 else "\N{MINUS SIGN}"
        cells[one] = Cell(value, sign + format_number(abs(difference), 3), verdict, value == best)
    return Column(metric, statistic, cells)
