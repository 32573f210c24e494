"""A run's clock, which places its steps on a time axis, and how long a live run still has to go."""

import numpy as np

from ...domain.series import Points

_MOST_READINGS = 1000
_SHORTEST_SECONDS = 2


def thinned(clock: Points) -> Points:
    """Keeps the time at which each step was first reached, and of too many readings an evenly spaced part."""
    clock = clock[np.diff(np.maximum.accumulate(clock.steps), prepend=-1) > 0]
    if len(clock) <= _MOST_READINGS:
        return clock
    marks = np.linspace(clock.steps[0], clock.steps[-1], _MOST_READINGS // 2)
    return clock[np.unique(np.minimum(np.searchsorted(clock.steps, marks), len(clock) - 1))]


def seconds_left(clock: Points, step: int, max_steps: int | None) -> float | None:
    """The time to go at the pace of the clock's later half, which takes in evaluations and leaves out a slow start."""
    if not max_steps or len(clock) < 2 or clock.values[-1] - clock.values[0] < _SHORTEST_SECONDS:
        return None
    middle = np.searchsorted(clock.values, (clock.values[0] + clock.values[-1]) / 2, "right") - 1
    recent = clock[min(int(middle), len(clock) - 2) :]
    pace = (recent.values[-1] - recent.values[0]) / (recent.steps[-1] - recent.steps[0])
    return max(float(pace) * (max_steps - step), 0)
