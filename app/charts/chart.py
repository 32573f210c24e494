"""One chart's content and frame, which the plotly figure and the SVG preview both draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..domain.metrics import is_evaluation
from ..domain.series import Floats, Mask, Points

# Pixels around the plot area. The preview keeps the same, so that plotly replaces it without a jump.
MARGIN = {"l": 58, "r": 14, "t": 42, "b": 40}
TICKS = 6
_FEW_POINTS = 40
_MOST_MARKERS = 150
_EVALUATION_COLOURS = 6
# Keeps the span of an axis finite.
_AXIS_LIMIT = 1e307

Range = tuple[float, float]


@dataclass(frozen=True)
class Line:
    metric: str
    points: Points
    # Whether the curve has more points than these, so that zooming should ask again.
    reduced: bool = False
    best: tuple[int, float] | None = None
    # The number of the abandoned tail that it comes from.
    tail: int | None = None

    def dots(self) -> Mask:
        """Every point of a sparse line, and the lone ones of a dense line."""
        if len(self.points) <= (_MOST_MARKERS if is_evaluation(self.metric) else _FEW_POINTS):
            return np.isfinite(self.points.values)
        return lone_points(self.points)


@dataclass(frozen=True)
class Mark:
    """A vertical line, where a run was resumed, forked or commented on."""

    step: int
    label: str


@dataclass(frozen=True)
class Chart:
    lines: Sequence[Line]
    marks: Sequence[Mark]
    # All of a run's charts share it.
    last_step: int

    def colour_of(self, line: Line) -> str:
        """A CSS variable, so that one figure serves both themes."""
        if line.tail is not None and not is_evaluation(line.metric):
            return "var(--line-abandoned)"
        if not is_evaluation(line.metric):
            return "var(--line-train)"
        evaluations = list(dict.fromkeys(other.metric for other in self.lines if is_evaluation(other.metric)))
        return f"var(--line-eval-{evaluations.index(line.metric) % _EVALUATION_COLOURS})"

    def x_range(self) -> Range:
        steps = [int(line.points.steps[-1]) for line in self.lines if len(line.points)]
        return padded(0, max([self.last_step, 1, *steps]), 0.02)

    def y_range(self) -> Range:
        return value_range(np.concatenate([line.points.values for line in self.lines]), 0.07)


def lone_points(points: Points) -> Mask:
    """The values with no finite neighbour to draw a line to."""
    finite = np.concatenate(([False], np.isfinite(points.values), [False]))
    return finite[1:-1] & ~finite[:-2] & ~finite[2:]


def value_range(values: Floats, padding: float) -> Range:
    finite = np.clip(values[np.isfinite(values)], -_AXIS_LIMIT, _AXIS_LIMIT)
    return padded(float(finite.min()), float(finite.max()), padding) if len(finite) else (0.0, 1.0)


def padded(low: float, high: float, share: float) -> Range:
    margin = (high - low) * share
    if margin <= max(abs(high) * 1e-12, 1e-300):
        margin = abs(high) * 0.1 if abs(high) > 1e-290 else 1.0
    return low - margin, high + margin


def needs_exponent(axis: Range) -> bool:
    return not 1e-3 <= max(map(abs, axis)) < 1e6


def ticks(axis: Range) -> list[float]:
    """The round values that plotly picks for `TICKS` ticks."""
    low, high = axis
    rough = (high - low) / TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    spacing = next((factor * power for factor in (2, 5) if factor * power > rough), 10 * power)
    return [index * spacing for index in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)]
