"""What can stand on the x axis instead of the step."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ...domain.limits import MAX_STEP
from ...domain.metrics import Statistics
from ...domain.series import Floats, Ints, Points


class XAxis(StrEnum):
    STEP = "step"
    EPOCH = "epoch"
    TOKENS = "tokens"
    SHARE = "share"
    TIME = "time"


AXIS_TITLES = {
    XAxis.STEP: "step",
    XAxis.EPOCH: "epoch",
    XAxis.TOKENS: "tokens",
    XAxis.SHARE: "% of the run",
    XAxis.TIME: "wall time, minutes",
}
_SOURCES = {
    XAxis.EPOCH: ("epoch", "progress_or_epoch"),
    XAxis.TOKENS: ("num_input_tokens_seen", "num_tokens"),
    # The Trainer's clock while it counts tokens, and PaddleNLP's time since the last entry.
    XAxis.TIME: ("train_runtime", "interval_runtime"),
}
# Not a metric: the times that an event file or a log gives.
CLOCK = "clock"
SOURCE_METRICS = frozenset(name for names in _SOURCES.values() for name in names)


@dataclass(frozen=True, eq=False)
class Ruler:
    """Places a run's steps on an axis: between `known` points, or else in proportion."""

    known: Points | None = None
    per_step: float = 1.0

    def place(self, steps: Ints) -> Floats:
        if self.known is None:
            return steps.astype(np.float64) * self.per_step
        return np.interp(steps, self.known.steps, self.known.values)

    def steps_between(self, low: float, high: float) -> tuple[int, int]:
        """All steps that lie there. An epoch can fall again after a resume, so others may lie between them."""
        if self.known is None:
            first, last = (min(max(x / self.per_step, 0), MAX_STEP) for x in (low, high))
            return math.floor(first), math.ceil(last)
        steps, xs = self.known.steps, self.known.values
        crossing = np.flatnonzero((np.maximum(xs[:-1], xs[1:]) >= low) & (np.minimum(xs[:-1], xs[1:]) <= high))
        return (int(steps[crossing[0]]), int(steps[crossing[-1] + 1])) if len(crossing) else (0, 0)


def source_of(axis: XAxis, metrics: Mapping[str, Statistics]) -> str | None:
    """The curve that measures this axis, if the run has one."""
    for name in _SOURCES.get(axis, ()):
        found = metrics.get(name)
        # A `train_runtime` that is not in every training entry times an evaluation.
        every_entry = name != "train_runtime" or (found and "loss" in metrics and found.count >= metrics["loss"].count)
        if found and found.count and found.max and every_entry:
            return name
    return None


def available_axes(metrics: Mapping[str, Statistics], *, has_clock: bool) -> list[XAxis]:
    return [a for a in XAxis if a not in _SOURCES or source_of(a, metrics) or (a is XAxis.TIME and has_clock)]


def ruler_from(source: str, points: Points) -> Ruler:
    points = points[np.isfinite(points.values)]
    values = np.clip(points.values, -1e100, 1e100)
    if source == "interval_runtime":
        values = np.cumsum(values)
    elif source == "train_runtime":
        # The clock starts again with each resume.
        restarts = np.flatnonzero(np.diff(values) < 0)
        carried = np.zeros(len(values))
        carried[restarts + 1] = values[restarts]
        values = values + np.cumsum(carried)
    steps = np.concatenate(([0], points.steps))
    values = np.concatenate(([0.0], values / 60 if source in (CLOCK, *_SOURCES[XAxis.TIME]) else values))
    return Ruler(Points(steps, values)[np.diff(steps, append=MAX_STEP + 1) > 0])
