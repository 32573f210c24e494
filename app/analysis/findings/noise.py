"""Robust measures of level and scatter. They take finite values, and are quick on arrays of any size."""

import numpy as np

from ...domain.series import Floats

# Turns a median absolute deviation into the standard deviation of a normal distribution.
MAD_TO_DEVIATION = 1.4826
# Between these, squares and ratios cannot overflow.
TINY, HUGE = 1e-100, 1e100
_SAMPLE = 2048


def bounded(values: Floats) -> Floats:
    is_safe = not len(values) or (values.min() >= -HUGE and values.max() <= HUGE)
    return values if is_safe else values.clip(-HUGE, HUGE)


def median(values: Floats) -> float:
    """The median, taken of an evenly spaced sample if there are many values."""
    ordered = np.sort(values[:: len(values) // _SAMPLE + 1])
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


def deviation(values: Floats) -> float:
    sample = values[:: len(values) // _SAMPLE + 1]
    return MAD_TO_DEVIATION * median(np.abs(sample - median(sample)))


def running_median(values: Floats, reach: int, lead_in: float | None = None) -> Floats:
    """The median over `reach` values on either side. The ends are mirrored, unless `lead_in` stands before them."""
    reach = min(reach, len(values) - 1)
    before = values[reach:0:-1] if lead_in is None else np.full(reach, lead_in)
    padded = np.concatenate([before, values, values[-2 : -reach - 2 : -1]])
    windows: Floats = padded[np.arange(len(values))[:, None] + np.arange(2 * reach + 1)]
    windows.sort()
    return windows[:, reach]
