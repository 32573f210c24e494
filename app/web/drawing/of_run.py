"""The charts of one run."""

from collections.abc import Iterable, Mapping

from pydantic import Field
from sqlmodel import Session

from ...analysis.axes import Ruler, XAxis, available_axes
from ...charts.chart import Chart, Mark, Star
from ...charts.colours import ABANDONED, colour_in_run
from ...charts.lines import Style
from ...charts.numbers import format_number
from ...charts.plan import ChartPlan
from ...charts.view import View
from ...domain.metrics import Statistics, is_evaluation
from ...store import branches
from ...store.comments import Remark
from ...store.tables import Branch, Run
from .loading import POINTS_PER_LINE, Source, extent_of, load_lines, place, ruler_of


class RunView(View):
    tails: bool = Field(False, description="Also draw what resumes abandoned.")


class RunCharts:
    def __init__(
        self, session: Session, run: Run, metrics: Mapping[str, Statistics], view: RunView, comments: Iterable[Remark]
    ) -> None:
        self._session, self._run, self._metrics = session, run, metrics
        self.current, *self.tails = branches.of_run(session, run)
        self.axes = available_axes(metrics, has_clock=self.current.clock is not None)
        self.view = view if view.x in self.axes else view.model_copy(update={"x": XAxis.STEP})
        self._ruler = self._ruler_of(self.current) or Ruler()
        # A tail's clock has lost its beginning.
        shown = self.tails if view.tails and self.view.x is not XAxis.TIME else []
        self._tail_rulers = [(tail, ruler) for tail in shown if (ruler := self._ruler_of(tail))]
        labels = {comment.step: "comment" for comment in comments}
        labels |= {run.forked_at_step: "forked"} | {tail.resumed_at_step: "resumed" for tail in self.tails}
        marks = [Mark(place(self._ruler, step), label) for step, label in labels.items() if step is not None]
        self._marks = sorted(marks, key=lambda mark: mark.x)

    def load(self, plan: ChartPlan, budget: int = POINTS_PER_LINE) -> Chart:
        lines = []
        for metric in plan.metrics:
            colour = colour_in_run(metric, plan.metrics)
            faded = colour if is_evaluation(metric) else ABANDONED
            sources = [Source(self.current.id, self._ruler, Style(metric, colour))]
            sources += [
                Source(tail.id, ruler, Style(f"{metric} (tail {tail.number})", faded, "dot"))
                for tail, ruler in self._tail_rulers
            ]
            lines += load_lines(self._session, metric, sources, self.view, budget)

        metric, stars, notes = plan.metrics[0], [], []
        best, best_step = self._metrics[metric].best, self._metrics[metric].best_step
        if is_evaluation(metric) and best is not None and best_step is not None:
            stars.append(Star(place(self._ruler, best_step), best, lines[0]))
            notes.append(f"\N{BLACK STAR} best {format_number(best)} at step {best_step:,}")
        if self._metrics[metric].last_masks_nan:
            notes.append("the final zeros stand for NaN")
        return Chart(metric, self.view, lines, extent_of(self._ruler, self._run), self._marks, stars, notes)

    def _ruler_of(self, branch: Branch) -> Ruler | None:
        return ruler_of(self._session, self._run, branch, self._metrics, self.view.x)
