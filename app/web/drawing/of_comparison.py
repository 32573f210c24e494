"""The charts of several runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from pydantic import Field
from sqlmodel import Session

from ...analysis.comparing.differences import differing_settings, has_mixed_scales
from ...analysis.curves.axes import AXIS_TITLES, XAxis, available_axes
from ...charts.chart import Chart, Star
from ...charts.colours import looks_for
from ...charts.lines import Line, Style, line_of_group
from ...charts.view import View
from ...domain.config import number_of
from ...domain.meaning.roles import is_evaluation
from ...domain.metrics import Statistics, own_name
from ...domain.text import Verbatim
from ...domain.wording import format_setting
from ...filters import tree
from ...store.runs import config, runs
from ...store.runs.curves import of_runs as curves_of_runs
from ...store.tables import Curve, Run
from .lines import POINTS_PER_LINE, Trace, extent_of, load_lines, place, ruler_of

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
    # By standard name, so that runs compare however they spelt a metric.
    metrics: Mapping[str, Statistics]
    own_names: Mapping[str, str]
    config: Mapping[str, Any]
    curve: Curve
    style: Style

    def common_name(self, name: str | None) -> str | None:
        """The key in `metrics` of the one that answers to this name."""
        return next((common for common, own in self.own_names.items() if own == name), None) or own_name(
            name, self.metrics
        )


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
        settings, current = config.of_runs(session, found), curves_of_runs(session, found)
        names = Counter(run.name for run in found)
        self.runs = []
        looks = looks_for([run.id for run in found])
        for labels, (colour, dash) in zip(runs.labelled(session, found), looks, strict=True):
            run = labels.run
            label = run.name if names[run.name] == 1 else f"{run.name} ({run.public_id})"
            style = Style(label, colour, dash, run.public_id)
            own = {found.standard_name or name: name for name, found in metrics[run.id].items()}
            common = {name: metrics[run.id][own[name]] for name in own}
            self.runs.append(
                Compared(run, labels.tags, labels.is_private, common, own, settings[run.id], current[run.id], style)
            )
        offered = {axis for one in self.runs for axis in available_axes(one.metrics, has_clock=bool(one.curve.clock))}
        self.axes = [axis for axis in XAxis if axis in offered]
        self.view = view if view.x in offered else view.model_copy(update={"x": XAxis.STEP})
        self.groups = _groups(self.runs, view.group)
        rulers = ((one, ruler_of(session, one.run, one.curve, metrics[one.run.id], self.view.x)) for one in self.runs)
        self._rulers = {one: ruler for one, ruler in rulers if ruler is not None}

    def common_name(self, name: str) -> str:
        if any(name in one.metrics for one in self.runs):
            return name
        return next(filter(None, (one.common_name(name) for one in self.runs)), name)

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
            traces = [self._trace(one, metric) for one in placed]
            each = max(budget // max(len(traces), 1), _FEWEST_POINTS_PER_LINE)
            each = min(each, POINTS_PER_LINE if budget == _POINTS_PER_CHART else _POINTS_PER_REPORT_LINE)
            lines = load_lines(self._session, metric, traces, self.view, each)

        notes = []
        if len(placed) < len(having):
            notes.append(f"{len(having) - len(placed)} with no {AXIS_TITLES[self.view.x].partition(',')[0]} left out")
        if lacking := len(self.runs) - len(having):
            notes.append(f"not logged by {lacking}")
        if broken := sum(not math.isfinite(one.metrics[metric].last) for one in having):
            notes.append(
                f"{broken} of {len(having)} ended in NaN" + (", and left the mean there" if self.groups else "")
            )
        if has_mixed_scales(metric, [one.metrics[metric] for one in having]):
            notes.append("scales differ")
        extent = max((extent_of(ruler, one.run) for one, ruler in self._rulers.items()), default=1)
        stars = self._stars(metric, lines) if is_evaluation(metric) and len(placed) <= _MOST_STARS else []
        return Chart(metric, self.view, lines, extent, stars=stars, notes=notes, has_legend=False)

    def _trace(self, one: Compared, metric: str) -> Trace:
        return Trace(one.curve.track_id, self._rulers[one], one.style, one.own_names[metric], one.metrics[metric])

    def _mean(self, metric: str, group: Group) -> Line | None:
        traces = (self._trace(one, metric) for one in group.members if one in self._rulers and metric in one.metrics)
        curves = [(curve, one.ruler) for one in traces if (curve := one.whole_curve(self._session)) is not None]
        return line_of_group(metric, group.style, curves, self.view, _POINTS_PER_GROUP)

    def _stars(self, metric: str, lines: Sequence[Line]) -> list[Star]:
        by_style = {line.style: line for line in lines}
        bests = ((one, one.metrics[metric]) for one in self.runs if one.style in by_style)
        return [
            Star(place(self._rulers[one], found.best_step), found.best, by_style[one.style])
            for one, found in bests
            if found.best is not None and found.best_step is not None
        ]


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
            keys = [(number_of(value) or 0.0, f"{setting} = {format_setting(value)[:80]}")]
        else:
            keys = [(float("inf"), f"no {setting}")]
        for key in keys:
            members[key].append(one)
    looks = looks_for(range(len(members)))
    return [
        Group(Style(key[1], *looks[number], key=f"group-{number}"), members[key])
        for number, key in enumerate(sorted(members))
    ]
