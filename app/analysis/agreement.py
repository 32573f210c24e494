"""Whether two formats tell of one training. They round differently, so their values are only close."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from ..domain.metrics import training_loss_among
from ..domain.series import Ints, Mask, Points

# What a format may round away: four decimals for a loss, and eight for a rate.
_LOSS_ERROR = 6e-5
_RATE_ERROR = 6e-9
_RELATIVE_ERROR = 1e-3
_STEPS_TO_AGREE = 5

Curves = Mapping[str, Points]


def agree(first: Curves, second: Curves) -> bool | None:
    """By the first steps that both have, since a resume can part them later. None if there is nothing to go by."""
    # An evaluation can be of the best checkpoint under the last step's number, so it counts only without training.
    if training_loss_among([*first, *second]):
        first = {name: curve for name, curve in first.items() if name != "eval_loss"}
    verdicts = [close[:_STEPS_TO_AGREE].all() for _, close in _comparisons(first, second)]
    return all(verdicts) if verdicts else None


def trusted_until(first: Curves, second: Curves) -> float:
    """The step up to which they are one line: endless if they still agree at the last step that both have."""
    parted = (steps[close] for steps, close in _comparisons(first, second) if not close[-1])
    return min((float(steps.max(initial=-1)) for steps in parted), default=math.inf)


def first_training_step(curves: Curves) -> int | None:
    loss = training_loss_among(curves)
    return None if loss is None else int(curves[loss].steps.min())


def witnesses_among(names: Collection[str]) -> list[str]:
    """The curves by which a training is recognised."""
    return [name for name in (training_loss_among(names), "eval_loss", "learning_rate") if name and name in names]


def _comparisons(first: Curves, second: Curves) -> list[tuple[Ints, Mask]]:
    found = []
    for name in witnesses_among(first.keys() & second.keys()):
        error = _RATE_ERROR if name == "learning_rate" else _LOSS_ERROR
        steps, here, there = np.intersect1d(first[name].steps, second[name].steps, return_indices=True)
        with np.errstate(all="ignore"):
            close = np.isclose(first[name].values[here], second[name].values[there], _RELATIVE_ERROR, error, True)
        if len(steps):
            found.append((steps, close))
    return found
