"""What the charts of a run and of a comparison share: rulers for the x axis, and lines in the reader's view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlmodel import Session

from ...analysis.axes import CLOCK, Ruler, XAxis, ruler_from, source_of
from ...charts.lines import Line, Style, line_of_excerpt, lines_of_curve, needs_every_point
from ...charts.view import View
from ...domain.metrics import Statistics
from ...store import codec
from ...store.curves import WHOLE, read_curve, read_curves
from ...store.tables import Branch, Run

# Two extremes for each pixel of a wide chart.
POINTS_PER_LINE = 1500


@dataclass(frozen=True)
class Source:
    branch_id: int
    ruler: Ruler
    style: Style


def ruler_of(
    session: Session, run: Run, branch: Branch, metrics: Mapping[str, Statistics], axis: XAxis
) -> Ruler | None:
    """None if the branch has nothing to measure that axis by."""
    if axis is XAxis.STEP:
        return Ruler()
    if axis is XAxis.SHARE:
        return Ruler(per_step=100 / max(run.max_steps or 0, run.step, 1))
    if axis is XAxis.TIME and branch.clock is not None:
        return ruler_from(CLOCK, codec.unpack_points(branch.clock))
    source = source_of(axis, metrics)
    curve = None if source is None else read_curve(session, branch.id, source)
    return None if source is None or curve is None else ruler_from(source, curve.points)


def place(ruler: Ruler, step: int) -> float:
    return float(ruler.place(np.array([step]))[0])


def extent_of(ruler: Ruler, run: Run) -> float:
    return place(ruler, run.step) if ruler.known is None else float(ruler.known.values.max())


def load_lines(session: Session, metric: str, sources: Sequence[Source], view: View, budget: int) -> list[Line]:
    if needs_every_point(metric, view):
        # One curve at a time, so that only one is in memory whole.
        curves = ((source, read_curve(session, source.branch_id, metric)) for source in sources)
        return [
            line
            for source, curve in curves
            if curve is not None
            for line in lines_of_curve(metric, source.style, curve.points, source.ruler, view, budget)
        ]
    ranges = {one.branch_id: one.ruler.steps_between(*view.window) if view.is_zoomed else WHOLE for one in sources}
    # One point beyond each edge, so that a line runs on to it.
    found = read_curves(session, metric, ranges, budget, overhang=1)
    return [
        line_of_excerpt(metric, one.style, found[one.branch_id], one.ruler) for one in sources if one.branch_id in found
    ]
