"""The charts of several runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

import numpy as np
from pydantic import Field
from sqlmodel import Session

from ...analysis.axes import AXIS_TITLES, XAxis, available_axes
from ...analysis.comparing import differing_settings, has_mixed_scales
from ...charts.chart import Chart, Star
from ...charts.colours import looks_for
from ...charts.lines import Line, Style, line_of_group
from ...charts.view import View
from ...domain.metrics import Statistics, is_evaluation
from ...domain.series import Points
from ...domain.text import Verbatim
from ...domain.wording import format_setting
from ...filters import tree
from ...store import branches, config, runs
from ...store.curves import read_curve
from ...store.tables import Branch, Run
from .loading import POINTS_PER_LINE, Source, extent_of, load_lines, place, ruler_of

BY_TAG = "tag"
BY_SEEDS = "seeds"
_POINTS_PER_CHART = 6_000
_POINTS_PER_REPORT_LINE = 5_000
_FEWEST_POINTS_PER_LINE = 100
_POINTS_PER_GROUP = 500
_MOST_STARS = 12


class ComparisonView(View):
    group: Verbatim = Field(
        "", description="One mean line for each `tag`, each value of `config.NAME`, or each set of `seeds`."
    )


@dataclass(frozen=True, eq=False)
class Compared:
    run: Run
    tags: Sequence[str]
    is_private: bool
    metrics: Mapping[str, Statistics]
    config: Mapping[str, Any]
    branch: Branch
    style: Style


@dataclass(frozen=True)
class Group:
    style: Style
    members: Sequence[Compared]

    def spread(self, metric: str | None) -> tuple[float, float] | None:
        """The mean of its runs' best values, and their standard deviation."""
        found = (one.metrics[metric].best for one in self.members if metric is not None and metric in one.metrics)
        bests = [best for best in found if best is not None and abs(best) < 1e150]
        return (fmean(bests), stdev(bests) if bests[1:] else 0.0) if bests else None


class Comparison:
    def __init__(
        self,
        session: Session,
        found: Sequence[Run],
        metrics: Mapping[int, Mapping[str, Statistics]],
        view: ComparisonView,
    ) -> None:
        self._session = session
        settings, current = config.of_runs(session, found), branches.current_of(session, found)
        names = Counter(run.name for run in found)
        self.runs = []
        looks = looks_for([run.id for run in found])
        for labels, (colour, dash) in zip(runs.labelled(session, found), looks, strict=True):
            run = labels.run
            label = run.name if names[run.name] == 1 else f"{run.name} ({run.public_id})"
            style = Style(label, colour, dash, run.public_id)
            self.runs.append(
                Compared(run, labels.tags, labels.is_private, metrics[run.id], settings[run.id], current[run.id], style)
            )
        offered = {axis for one in self.runs for axis in available_axes(one.metrics, has_clock=bool(one.branch.clock))}
        self.axes = [axis for axis in XAxis if axis in offered]
        self.view = view if view.x in offered else view.model_copy(update={"x": XAxis.STEP})
        self.groups = _groups(self.runs, view.group)
        rulers = ((one, ruler_of(session, one.run, one.branch, one.metrics, self.view.x)) for one in self.runs)
        self._rulers = {one: ruler for one, ruler in rulers if ruler is not None}

    def look_of(self, one: Compared) -> Style:
        """In a grouped view, that of the run's first group."""
        group = next((group for group in self.groups if one in group.members), None)
        return one.style if group is None else replace(one.style, colour=group.style.colour, dash=group.style.dash)

    def load(self, metric: str, budget: int = _POINTS_PER_CHART) -> Chart:
        """`budget` is the number of points for the whole chart."""
        having = [one for one in self.runs if metric in one.metrics and one.metrics[metric].count]
        placed = [one for one in having if one in self._rulers]
        if self.groups:
            lines = [line for group in self.groups if (line := self._mean(metric, group))]
        else:
            sources = [Source(one.branch.id, self._rulers[one], one.style) for one in placed]
            each = max(budget // max(len(sources), 1), _FEWEST_POINTS_PER_LINE)
            each = min(each, POINTS_PER_LINE if budget == _POINTS_PER_CHART else _POINTS_PER_REPORT_LINE)
            lines = load_lines(self._session, metric, sources, self.view, each)

        notes = []
        if len(placed) < len(having):
            notes.append(f"{len(having) - len(placed)} with no {AXIS_TITLES[self.view.x].partition(',')[0]} left out")
        if lacking := len(self.runs) - len(having):
            notes.append(f"not logged by {lacking}")
        if broken := sum(not math.isfinite(one.metrics[metric].pick("last") or 0) for one in having):
            notes.append(
                f"{broken} of {len(having)} ended in NaN" + (", and left the mean there" if self.groups else "")
            )
        if has_mixed_scales(metric, [one.metrics[metric] for one in having]):
            notes.append("scales differ")
        extent = max((extent_of(ruler, one.run) for one, ruler in self._rulers.items()), default=1)
        stars = self._stars(metric, lines) if is_evaluation(metric) and len(placed) <= _MOST_STARS else []
        return Chart(metric, self.view, lines, extent, stars=stars, notes=notes, has_legend=False)

    def _mean(self, metric: str, group: Group) -> Line | None:
        placed = (
            (one, read_curve(self._session, one.branch.id, metric)) for one in group.members if one in self._rulers
        )
        curves = [(_unmasked(curve.points, one.metrics[metric]), self._rulers[one]) for one, curve in placed if curve]
        return line_of_group(metric, group.style, curves, self.view, _POINTS_PER_GROUP)

    def _stars(self, metric: str, lines: Sequence[Line]) -> list[Star]:
        by_style = {line.style: line for line in lines}
        bests = ((one, one.metrics[metric]) for one in self.runs if one.style in by_style)
        return [
            Star(place(self._rulers[one], found.best_step), found.best, by_style[one.style])
            for one, found in bests
            if found.best is not None and found.best_step is not None
        ]


def _unmasked(curve: Points, statistics: Statistics) -> Points:
    """Zeros that stand for NaN would pull a mean down."""
    return (
        Points(curve.steps, np.where(curve.values == 0, np.nan, curve.values)) if statistics.last_masks_nan else curve
    )


def _groups(compared: Sequence[Compared], by: str) -> list[Group]:
    """By tag, a run is in the group of each tag that it has, leaving out the tags that all have."""
    if not by:
        return []
    members: defaultdict[tuple[float, str], list[Compared]] = defaultdict(list)
    shared = set.intersection(*(set(one.tags) for one in compared))
    setting = tree.Field.parse(by).name
    varied = [name for name in differing_settings([one.config for one in compared]) if not name.endswith("seed")]
    for one in compared:
        if by == BY_TAG:
            keys = [(0.0, tag) for tag in one.tags if tag not in shared] or [
                (1.0, ", ".join(sorted(shared)) or "no tag")
            ]
        elif by == BY_SEEDS:
            named = (f"{name} = {format_setting(one.config[name])[:80]}" for name in varied if name in one.config)
            keys = [(0.0, ", ".join(named) or "all")]
        elif setting in one.config:
            value = one.config[setting]
            keys = [(config.number_of(value) or 0.0, f"{setting} = {format_setting(value)[:80]}")]
        else:
            keys = [(float("inf"), f"no {setting}")]
        for key in keys:
            members[key].append(one)
    looks = looks_for(range(len(members)))
    return [
        Group(Style(key[1], *looks[number], key=f"group-{number}"), members[key])
        for number, key in enumerate(sorted(members))
    ]
