"""Replays the files of a log, to tell the line that training followed from what its resumes abandoned."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..domain.history import History, Log, LogKind
from ..domain.metrics import training_loss_among
from ..domain.series import Ints, Mask, Points, Series
from .report import split_off_summary

# A log whose steps go back more often is not resuming, and all its values stay on the curve.
_MOST_TAILS = 200


@dataclass(frozen=True, eq=False)
class Tail:
    resumed_at_step: int
    entries: int
    curves: Mapping[str, Series]


@dataclass(frozen=True, eq=False)
class Replay:
    curves: Mapping[str, Series]
    summaries: Mapping[str, Series]
    is_closed: bool
    last_step: int
    max_steps: int | None
    # Seconds since the start, in order of step.
    clock: Points | None
    tails: Sequence[Tail]


def replay(logs: Sequence[Log]) -> Replay:
    """One file, or the files of several sessions."""
    logs = sorted(logs, key=lambda log: 0 if log.clock is None else log.clock.values[0])
    history, starts = _joined([log.history for log in logs])
    remaining = np.ones(len(history), np.bool_)
    tails = []
    resumes = _resumes(history, starts, logs[0].kind)
    for position in resumes if len(resumes) <= _MOST_TAILS else ():
        earlier = remaining & (np.arange(len(history)) < position)
        abandoned = earlier & (history.steps >= history.steps[position])
        if abandoned.any():
            remaining &= ~abandoned
            curves, _, _ = split_off_summary(_only(history, abandoned))
            tails.append(Tail(int(history.steps[earlier & ~abandoned].max(initial=0)), int(abandoned.sum()), curves))
    line = _only(history, remaining)
    curves, summaries, is_closed = split_off_summary(line)
    max_steps = next((log.max_steps for log in reversed(logs) if log.max_steps), None)
    return Replay(curves, summaries, is_closed, int(line.steps.max()), max_steps, _clock(logs), tails)


def _joined(histories: Sequence[History]) -> tuple[History, Ints]:
    """Also returns the position at which each begins."""
    starts = np.cumsum([0, *map(len, histories[:-1])])
    parts = defaultdict(list)
    for history, start in zip(histories, starts, strict=True):
        for name, series in history.series.items():
            parts[name].append(Series(series.steps, series.values, series.positions + start))
    steps = np.concatenate([history.steps for history in histories])
    return History(steps, {name: Series.join(found) for name, found in parts.items()}, np.zeros_like(steps)), starts


def _resumes(history: History, starts: Ints, kind: LogKind) -> list[int]:
    """The positions of the training entries that go back. A late evaluation is no resume."""
    training = history.series.get(training_loss_among(history.series) or "loss")
    if training is None or kind is LogKind.TABLE:
        return []
    if kind is LogKind.APPENDED:
        goes_back = np.diff(training.steps) < 0
    else:
        opens_a_file = np.diff(np.searchsorted(starts, training.positions, side="right")) > 0
        goes_back = opens_a_file & (np.diff(training.steps) <= 0)
    return list(training.positions[1:][goes_back].tolist())


def _only(history: History, kept: Mask) -> History:
    if kept.all():
        return history
    positions = np.cumsum(kept) - 1
    parts = ((name, series[kept[series.positions]]) for name, series in history.series.items())
    series = {name: Series(part.steps, part.values, positions[part.positions]) for name, part in parts if len(part)}
    return History(history.steps[kept], series, history.other_values[kept])


def _clock(logs: Sequence[Log]) -> Points | None:
    clocks = [log.clock for log in logs if log.clock is not None]
    if not clocks:
        return None
    joined = Points.join(clocks)
    # An event file has the time of day, and the other logs count from the start.
    start = joined.values[0] if logs[0].kind is LogKind.SESSIONS else 0
    # Of the times at which a step was reached, the first on the surviving line counts.
    surviving = joined[joined.steps <= np.minimum.accumulate(joined.steps[::-1])[::-1]]
    _, firsts = np.unique(surviving.steps, return_index=True)
    return Points(surviving.steps[firsts], surviving.values[firsts] - start) if len(firsts) > 1 else None
