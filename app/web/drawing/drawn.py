"""A chart as a page holds it."""

from dataclasses import dataclass

from ...charts.chart import Chart
from ...charts.figure import figure_of
from ...charts.layout import Json
from ...charts.plan import PagePlan
from ...charts.preview import Preview, preview_of

# A report has no server to ask for finer points, so it holds as many as a browser draws well.
_POINTS_PER_REPORT = 600_000
_MOST_POINTS_PER_CHART = 50_000


@dataclass(frozen=True)
class Drawn:
    figure: Json
    preview: Preview | None = None

    @classmethod
    def of(cls, chart: Chart, *, with_preview: bool) -> "Drawn":
        return cls(figure_of(chart), preview_of(chart) if with_preview else None)


def report_budget(plan: PagePlan) -> int:
    """Points per chart."""
    return min(max(_POINTS_PER_REPORT // max(len(plan.charts), 1), 200), _MOST_POINTS_PER_CHART)
