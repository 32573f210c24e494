"""Whether two formats tell of one training. They round differently, so their values are only close."""

import math
from collections.abc import Mapping

import numpy as np

from ..domain.series import Ints, Mask, Points

# With the absolute error that a format may have: four decimals for a loss, and eight for a rate.
WITNESSES = {"loss": 6e-5, "eval_loss": 6e-5, "learning_rate": 6e-9}
_RELATIVE_ERROR = 1e-3
_STEPS_TO_AGREE = 5

Curves = Mapping[str, Points]


def agree(first: Curves, second: Curves) -> bool | None:
    """By the first steps that both have, since a resume can part them later. None if they have none."""
    verdicts = [close[:_STEPS_TO_AGREE].all() for _, close in _comparisons(first, second)]
    return all(verdicts) if verdicts else None


def trusted_until(first: Curves, second: Curves) -> float:
    """The step up to which they are one line: endless if they still agree at the last step that both have."""
    parted = (steps[close] for steps, close in _comparisons(first, second) if not close[-1])
    return min((float(steps.max(initial=-1)) for steps in parted), default=math.inf)


def first_training_step(curves: Curves) -> int | None:
    return int(curves["loss"].steps.min()) if "loss" in curves else None


def _comparisons(first: Curves, second: Curves) -> list[tuple[Ints, Mask]]:
    found = []
    for name, error in WITNESSES.items():
        if name in first and name in second:
            steps, here, there = np.intersect1d(first[name].steps, second[name].steps, return_indices=True)
            with np.errstate(all="ignore"):
                close = np.isclose(first[name].values[here], second[name].values[there], _RELATIVE_ERROR, error, True)
            if len(steps):
                found.append((steps, close))
    return found
