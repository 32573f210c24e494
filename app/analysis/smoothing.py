"""The debiased exponential moving average."""

import numpy as np

from ..domain.series import Floats

_NEGLIGIBLE = 1e-300


def smooth(values: Floats, weight: float) -> Floats:
    """Each point becomes the mean of all so far, weighted by `weight` to the power of their age.

    A non-finite value stays as it is, and is no part of any mean. A weight of 1 gives the running mean.
    """
    finite = np.isfinite(values)
    kept = values[finite]
    if not weight or not len(kept):
        return values
    total_weight = np.cumsum(weight ** np.minimum(np.arange(len(kept), dtype=np.float64), _horizon(weight)))
    # Dividing first keeps the sums finite. Each pass doubles how far back every sum reaches.
    sums, reach = kept / len(kept), 1
    while reach < len(kept) and (decay := weight**reach) > _NEGLIGIBLE:
        sums[reach:] += decay * sums[:-reach]
        reach *= 2
    smoothed = values.copy()
    with np.errstate(over="ignore"):
        means = sums / total_weight * len(kept)
    # Rounding must not make a constant wobble.
    smoothed[finite] = np.clip(means, np.minimum.accumulate(kept), np.maximum.accumulate(kept))
    return smoothed


def _horizon(weight: float) -> float:
    """The age at which a weight is negligible. Powers beyond it are subnormal, and slow."""
    return np.inf if weight == 1 else max(float(np.log(_NEGLIGIBLE) / np.log(weight)), 1)
