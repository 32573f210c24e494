"""Whether a step logs the rate from after its update (lag 0) or, since transformers 4.51, from before it (lag 1)."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...domain.series import Points

_LOGS_LATE_SINCE = (4, 51)
_ENOUGH_POINTS = 100


def logging_lag(curves: Mapping[str, Points], names: Collection[str], config: Mapping[str, Any]) -> int | None:
    """The lag that the version of transformers implies, or None if nothing gives the version away."""
    if version := re.match(r"(\d{1,3})\.(\d{1,3})", str(config.get("model.transformers_version"))):
        return int((int(version[1]), int(version[2])) >= _LOGS_LATE_SINCE)
    if "epoch" not in names:
        return None
    with np.errstate(all="ignore"):
        if _has_rounded_epochs(curves["epoch"][:_ENOUGH_POINTS], logs_norm="grad_norm" in names):
            return 0
        return 1 if "loss" in names and _has_unrounded_losses(curves["loss"][:_ENOUGH_POINTS]) else None


def _has_rounded_epochs(epochs: Points, *, logs_norm: bool) -> bool:
    """Whether epochs have two decimals, as before 4.40.

    Evenly spaced ones may be exact, so they need a missing norm.
    """
    epochs = epochs[epochs.steps > 0]
    if not len(epochs) or (epochs.values != epochs.values.round(2)).any():
        return False
    return not logs_norm or bool(np.ptp(epochs.values / epochs.steps) > 1e-9)


def _has_unrounded_losses(losses: Points) -> bool:
    """Whether losses are unrounded, as since 5.0.

    Before, they keep 4 decimals, perhaps as float32, and in PaddleNLP 8.
    """
    values = losses.values[np.isfinite(losses.values)]
    return bool(((values != values.round(8)) & (values != values.round(4).astype(np.float32))).any())
