"""The phases that can be seen in the logged rates without any formula, and the points worth fitting."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...domain.series import Floats, Points
from .rounding import Rounding

_POINTS_PER_PHASE = 24


@dataclass(frozen=True, eq=False)
class Sample:
    """Points over which the lag is taken not to change, but for once between the two parts."""

    rise: Points
    rest: Points
    one_lag: bool
    # False if `rest` may begin with the end of the warm-up.
    clear_phases: bool = True


@dataclass(frozen=True, eq=False)
class Outline:
    rise: Points
    # The points at the first maximum, and those from there to the first minimum.
    top: Points
    fall: Points
    rises_again: bool
    rounding: Rounding

    @classmethod
    def of(cls, rates: Points, rounding: Rounding) -> Self:
        values = rates.values
        falling = values[1:] < values[:-1]
        top_end = int(falling.argmax()) + 1 if falling.any() else len(values)
        top_start = int(np.searchsorted(values[:top_end], values[top_end - 1]))
        rising = values[top_end + 1 :] > values[top_end:-1]
        fall_end = top_end + int(rising.argmax()) + 1 if rising.any() else len(values)
        if fall_end > top_end:
            fall_end = top_end + int((values[top_end:fall_end] == values[fall_end - 1]).argmax()) + 1
        return cls(rates[:top_start], rates[top_start:top_end], rates[top_end:fall_end], bool(rising.any()), rounding)

    def samples(self) -> Iterator[Sample]:
        """Yields the points to fit: all phases whole, and stretches in which no update seems to have been skipped."""
        middle = self.top[len(self.top) // 2 :][:1]
        # A lone top may be on either side of a corner, so it is used only where points are scarce.
        needs_top = len(self.top) > 2 or len(self.fall) < 6
        # So may the lowest point.
        whole_fall = self.fall[:-1] if len(self.fall) > 8 else self.fall
        rest = Points.join([middle[:needs_top], spread(whole_fall)])
        # A zero may only say that the scheduler has not stepped yet.
        whole_rise = (
            self.rise[int(np.searchsorted(self.rise.values, 0, "right")) :] if len(self.rise) > 2 else self.rise
        )
        rise, fall = self._steady(whole_rise), self._steady(whole_fall)
        steady = len(rise) == len(whole_rise) and len(fall) == len(whole_fall)
        whole = Sample(spread(whole_rise), rest, one_lag=True, clear_phases=len(self.top) > 2 or not needs_top)
        # In so short a fall, a bend looks like a skip.
        whole_first = steady or len(whole_fall) < 4
        if whole_first:
            yield whole
        plateau = middle[: len(self.top) > 2 or not len(fall)]
        quarter = max(len(whole_fall) // 4, 5)
        ends = (whole_fall[-quarter:], whole_fall[:quarter]) if len(whole_fall) > quarter else ()

        def apart(part: Points) -> Sample:
            return Sample(spread(rise), Points.join([plateau, spread(part)]), one_lag=not len(rise))

        if len(rise) or not steady:
            yield apart(fall)
        if not whole_first:
            yield whole
        yield from map(apart, ends)

    def _steady(self, phase: Points) -> Points:
        """The longest stretch in which no interval moves the rate a step less than its neighbours do."""
        if len(phase) < 3:
            return phase
        phase = phase[:: len(phase) // 20_000 + 1]
        gaps = np.diff(phase.steps)
        slopes = np.abs(np.diff(phase.values)) / gaps
        around = _of_neighbours(slopes)
        noise = 4 * self.rounding.errors(np.maximum(phase.values[1:], phase.values[:-1])) / around
        missing = np.nan_to_num(gaps * (1 - slopes / around), nan=0, neginf=0)
        # A curve's bend makes all intervals seem short or long alike.
        usual = np.sort(missing)[len(missing) // 2] if len(missing) > 4 else 0
        cuts = np.concatenate([[0], np.flatnonzero(missing - usual > 0.6 + noise) + 1, [len(phase)]])
        longest = int(np.diff(cuts).argmax())
        return phase[cuts[longest] : cuts[longest + 1]]


def spread(points: Points, count: int = _POINTS_PER_PHASE) -> Points:
    if len(points) <= count:
        return points
    return points[np.arange(count) * (len(points) - 1) // (count - 1)]


def _of_neighbours(slopes: Floats) -> Floats:
    if len(slopes) < 3:
        return slopes[::-1]
    first, last = 2 * slopes[1] - slopes[2], 2 * slopes[-2] - slopes[-3]
    return np.concatenate([[first], (slopes[:-2] + slopes[2:]) / 2, [last]])
