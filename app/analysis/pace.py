"""A live run's clock, and how long it still has to go."""

from collections.abc import Sequence

import numpy as np

from ..domain.series import NO_POINTS, Points

_MOST_READINGS = 1000
_SHORTEST_SECONDS = 2


def extend_clock(clock: Points | None, readings: Sequence[tuple[int, float]]) -> Points:
    """Seconds by step, from when each step was first reached. A full clock keeps readings evenly apart."""
    steps, seconds = zip(*readings, strict=True)
    joined = Points.join([clock or NO_POINTS, Points(np.array(steps, np.int64), np.array(seconds, np.float64))])
    joined = joined[np.diff(np.maximum.accumulate(joined.steps), prepend=-1) > 0]
    if len(joined) <= _MOST_READINGS:
        return joined
    marks = np.linspace(joined.steps[0], joined.steps[-1], _MOST_READINGS // 2)
    return joined[np.unique(np.minimum(np.searchsorted(joined.steps, marks), len(joined) - 1))]


def seconds_left(clock: Points, step: int, max_steps: int | None) -> float | None:
    """At the pace of the later half of the readings' time, which takes in evaluations and leaves out a slow start."""
    if not max_steps or len(clock) < 2 or clock.values[-1] - clock.values[0] < _SHORTEST_SECONDS:
        return None
    middle = np.searchsorted(clock.values, (clock.values[0] + clock.values[-1]) / 2, "right") - 1
    recent = clock[min(int(middle), len(clock) - 2) :]
    pace = (recent.values[-1] - recent.values[0]) / (recent.steps[-1] - recent.steps[0])
    return max(float(pace) * (max_steps - step), 0)
