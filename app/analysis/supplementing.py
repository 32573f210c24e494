"""One run from several formats: the state file supplies the points, and the others only what it lacks."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..domain.series import Series
from .agreement import trusted_until
from .replaying import Replay

# The position of a point that is in no entry of the state file.
SUPPLEMENT = -1

Columns = dict[str, Series]


def own_points(stored: Mapping[str, Series]) -> Columns:
    """The state file's."""
    parts = ((name, series[series.positions >= 0]) for name, series in stored.items())
    return {name: part for name, part in parts if len(part)}


def supplement(curves: Columns, summaries: Columns, step: int, logs: Sequence[Replay]) -> list[Replay]:
    """Adds each log's other metrics and later steps, in place. Returns the logs that follow the run to its end."""
    following = []
    for log in logs:
        limit = trusted_until(curves, log.curves)
        for name, series in log.curves.items():
            known = max(step, int(curves[name].steps[-1])) if name in curves else -1
            new = series[(series.steps > known) & (series.steps <= limit)]
            if len(new):
                new = Series(new.steps, new.values, np.full(len(new), SUPPLEMENT))
                curves[name] = Series.join([curves[name], new]) if name in curves else new
        if limit == math.inf and log.last_step >= step:
            following.append(log)
            step = log.last_step
            # Below zero, but still apart and in order, so that each entry keeps its row.
            shift = min((int(series.positions.min()) for series in summaries.values()), default=0)
            shift = min(shift, 0) - 1 - max((int(series.positions[-1]) for series in log.summaries.values()), default=0)
            for name, series in log.summaries.items():
                summaries.setdefault(name, Series(series.steps, series.values, series.positions + shift))
    return following


def add_results(summaries: Columns, results: Mapping[str, float], step: int) -> None:
    position = min(0, *(int(series.positions.min()) for series in summaries.values()), 0) - 1
    for name, value in results.items():
        summaries.setdefault(name, Series(np.array([step]), np.array([value]), np.array([position])))
