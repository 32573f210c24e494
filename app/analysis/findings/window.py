"""The steps that a click on a finding zooms to."""

import numpy as np

from ...domain.series import Floats, Points
from .noise import TINY, bounded, median

_FEWEST_POINTS = 4
# A value this many times the finding's own height away would flatten it.
_TOO_FAR = 3


def window(points: Points, first: int, last: int) -> tuple[int, int]:
    """The steps from `first` to `last`, and as many around them as leave those in plain sight."""
    if len(points) < 2:
        return max(first - 1, 0), last + 1
    steps, count = points.steps, len(points)
    start = max(int(np.searchsorted(steps, first, "right")) - 1, 0)
    end = max(min(int(np.searchsorted(steps, last)), count - 1), start)
    context = max(min(count // 5, 10), 2, end - start, min(count // 20, 200))
    low, high = max(start - context, 0), min(end + context, count - 1)
    distances = _distances(points[low : high + 1], start - low, end - low)
    far = np.flatnonzero(distances > _TOO_FAR) + low
    left, right = int(far[far < start].max(initial=low - 1)) + 1, int(far[far > end].min(initial=high + 1)) - 1
    while right - left + 1 < _FEWEST_POINTS and (left > low or right < high):
        to_the_left = right == high or (left > low and distances[left - 1 - low] <= distances[right + 1 - low])
        # Two points show a change, so more are not worth a flattening one.
        if right > left and distances[(left - 1 if to_the_left else right + 1) - low] > 3 * _TOO_FAR:
            break
        left, right = (left - 1, right) if to_the_left else (left, right + 1)
    begins, ends = min(int(steps[left]), first), max(int(steps[right]), last)
    return begins, max(ends, begins + 1)


def _distances(nearby: Points, start: int, end: int) -> Floats:
    """How far each value lies outside those from `start` to `end`, in units of their height."""
    is_finite = np.isfinite(nearby.values)
    values = bounded(np.where(is_finite, nearby.values, 0))
    if is_finite.sum() < 2:
        return np.zeros(len(values))
    own, usual = values[start : end + 1][is_finite[start : end + 1]], median(values[is_finite])
    lowest, highest = (float(own.min()), float(own.max())) if len(own) else (usual, usual)
    height = max(highest - lowest, abs(highest) / 20, median(np.abs(np.diff(values[is_finite]))), TINY)
    return np.where(is_finite, np.maximum(values - highest, lowest - values) / height, 0)
