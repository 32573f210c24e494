"""Loads the curves of a run's charts."""

from collections.abc import Mapping

from sqlmodel import Session

from ...charts.chart import Chart, Line, Mark
from ...charts.plan import ChartPlan
from ...domain.limits import MAX_STEP
from ...domain.metrics import Statistics, is_evaluation
from ...domain.series import Excerpt
from ...store import branches, comments
from ...store.curves import read_curve
from ...store.tables import Branch, Run

# Two extremes for each pixel of a wide chart.
_POINTS = 1500
# Beyond the visible range, so that a line runs on to the edge.
_NEIGHBOURS = 4


class RunCharts:
    def __init__(self, session: Session, run: Run, metrics: Mapping[str, Statistics], *, with_tails: bool) -> None:
        self._session = session
        self._run = run
        self._metrics = metrics
        self.current, *self.tails = branches.of_run(session, run)
        self.comments = comments.of_run(session, run)
        self._shown = [self.current, *self.tails] if with_tails else [self.current]

    def load(self, plan: ChartPlan, start: int = 0, end: int = MAX_STEP) -> Chart:
        lines = []
        for branch in self._shown:
            for metric in plan.metrics:
                if (line := self._line(branch, metric, start, end, leads=metric == plan.metrics[0])) is not None:
                    lines.append(line)
        return Chart(lines, self._marks(), self._run.step)

    def _line(self, branch: Branch, metric: str, start: int, end: int, *, leads: bool) -> Line | None:
        whole = read_curve(self._session, branch.id, metric, budget=_POINTS)
        if whole is None:
            return None
        reduced = whole.count > len(whole.points)
        shown = self._zoomed(branch, metric, whole, start, end) if reduced and (start or end < MAX_STEP) else whole
        if branch is not self.current:
            return Line(metric, shown.points, reduced, tail=branch.number)
        best, best_step = self._metrics[metric].best, self._metrics[metric].best_step
        if leads and is_evaluation(metric) and best is not None and best_step is not None:
            return Line(metric, shown.points, reduced, best=(best_step, best))
        return Line(metric, shown.points, reduced)

    def _zoomed(self, branch: Branch, metric: str, whole: Excerpt, start: int, end: int) -> Excerpt:
        steps = whole.points.steps
        reach = _NEIGHBOURS * (int(steps[-1] - steps[0]) // whole.count + 1)
        zoomed = read_curve(self._session, branch.id, metric, start=start - reach, end=end + reach, budget=_POINTS)
        return zoomed or whole

    def _marks(self) -> list[Mark]:
        joins = sorted({tail.resumed_at_step for tail in self.tails if tail.resumed_at_step is not None})
        marks = [Mark(step, "resumed") for step in joins]
        commented = {comment.step for comment in self.comments if comment.step is not None}
        marks += [Mark(step, "comment") for step in sorted(commented - {*joins, self._run.forked_at_step})]
        return marks if self._run.forked_at_step is None else [Mark(self._run.forked_at_step, "forked"), *marks]
