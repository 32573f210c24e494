"""Whether an answer is right, so that no figure can come from a failed request."""

import numpy as np

from ..checking import require
from .contenders.base import Series
from .workload import SPIKE, File

# Allows for 32-bit floats.
_TOLERANCE = 1e-6


def reaches_end(series: Series, file: File) -> bool:
    return any(step == file.steps for step, _ in series)


def has_spike(series: Series, file: File) -> bool:
    return (file.spike_step, SPIKE) in series


def check_curve(series: Series, file: File, metric: str = "loss") -> None:
    """It may be thinned, but it must reach the last step and hold only values that were logged."""
    require(reaches_end(series, file), f"{metric} is served without its last step")
    steps, values = zip(*series, strict=True)
    is_right = np.allclose(values, file.curves[metric][list(steps)], rtol=_TOLERANCE, atol=0)
    require(is_right, f"{metric} is served with values that the file does not hold")


def is_exact(series: Series, file: File, metric: str) -> bool:
    """Every point, and every bit of it."""
    logged = file.curves[metric]
    steps = np.flatnonzero(~np.isnan(logged))
    return sorted(series) == list(zip(steps.tolist(), logged[steps].tolist(), strict=True))
