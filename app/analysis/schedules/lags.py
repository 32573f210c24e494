"""Checks a schedule against every logged rate, allowing it to fall behind."""

from dataclasses import dataclass

import numpy as np

from ...domain.series import Floats, Ints, Mask, Points
from .rounding import Rounding
from .schedule import Schedule

# In rounding errors. More than 1, because fitted numbers are themselves a little off.
SLACK = 1.5
# A loss scale that starts far too high costs a few dozen updates, and later ones are rare.
_EARLY_SKIPS = 32
_LATER_SKIP_SHARE = 0.02
_LONGEST_JUMP = 256
_MOST_JUMPS = 2000
_FIRST_BLOCK, _LARGEST_BLOCK = 512, 16_384


@dataclass(frozen=True)
class Lags:
    """By how many steps the logged rates are behind the schedule."""

    # 0 or 1, which logging alone explains.
    initial: int
    # The first logged step of each greater lag, and that lag.
    jumps: list[tuple[int, int]]
    # Whether the rates are precise enough to tell the last lag from its neighbours.
    distinct: bool

    @property
    def final(self) -> int:
        return self.jumps[-1][1] if self.jumps else self.initial


def lags_behind(schedule: Schedule, rates: Points, rounding: Rounding) -> Lags | None:
    """The reading with the fewest skipped updates, or None if the rates do not follow the schedule."""
    late = _follow(schedule, rates, rounding, 1) if rates.steps[0] > 0 else None
    if late and (not late.jumps or late.jumps[0][0] == rates.steps[0]):
        return late
    prompt = _follow(schedule, rates, rounding, 0)
    return prompt if prompt and (not late or prompt.final < late.final) else late


def _follow(schedule: Schedule, rates: Points, rounding: Rounding, initial: int) -> Lags | None:
    slack = 1.02 if schedule.is_plain else SLACK

    def matches(steps: Ints, lag: int | Ints, values: Floats) -> Mask:
        off = np.abs(schedule.rates((steps - lag).astype(np.float64)) - values)
        return off <= slack * rounding.errors(values)

    jumps: list[tuple[int, int]] = []
    lag, at, block, last_jump = initial, 0, _FIRST_BLOCK, 0
    while at < len(rates):
        good = matches(rates.steps[at : at + block], lag, rates.values[at : at + block])
        if good.all():
            at, block = at + block, min(4 * block, _LARGEST_BLOCK)
            continue
        at += int(good.argmin())
        step = int(rates.steps[at])
        elapsed = step - int(rates.steps[at - 1]) if at else step - lag
        highest = min(lag + min(elapsed, _LONGEST_JUMP), _EARLY_SKIPS + int(_LATER_SKIP_SHARE * step))
        greater = np.arange(lag + 1, highest + 1)
        good = matches(rates.steps[at : at + 1], greater, rates.values[at : at + 1])
        if not good.any() or len(jumps) == _MOST_JUMPS:
            return None
        lag, last_jump = int(greater[good.argmax()]), at
        jumps.append((step, lag))
        at, block = at + 1, _FIRST_BLOCK
    if not jumps:
        return Lags(initial, jumps, distinct=True)
    since = rates[last_jump :: (len(rates) - last_jump) // _FIRST_BLOCK + 1]
    pinned = ~matches(since.steps, lag - 1, since.values) & ~matches(since.steps, lag + 1, since.values)
    return Lags(initial, jumps, rounding.exact or (schedule.is_plain and bool(pinned.any())))
