"""The last, lowest, highest and best value of each metric."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..domain.metrics import Direction, Statistics, direction_of
from ..domain.series import Mask, Points, Series

# Through transformers 4.57 the loss has four decimals, so one that is already this small can truly round to 0.0.
_ROUNDS_TO_ZERO = 0.01


def statistics_of(curves: Mapping[str, Series], summaries: Mapping[str, Series]) -> dict[str, Statistics]:
    """Where a metric has no curve, its latest summary value serves."""
    found = {
        name: replace(_statistics(series[-1:], direction_of(name)), count=0)
        for name, series in summaries.items()
        if name not in curves
    }
    found |= {name: _statistics(series, direction_of(name)) for name, series in curves.items()}
    if "loss" in curves and "reward" in curves and ("reward_std" in curves or "kl" in curves):
        # GRPO's loss is zero, negative or rising by nature.
        found |= {name: _statistics(curves[name], None) for name in ("loss", "eval_loss") if name in curves}
    elif "loss" in curves:
        found["loss"] = _statistics(curves["loss"], Direction.MIN, never_best=_zeros_that_mask_nan(curves))
    return found


def _statistics(points: Points, direction: Direction | None, never_best: Mask | None = None) -> Statistics:
    finite = np.isfinite(points.values)
    values = points.values[finite]
    contenders = points[finite if never_best is None else finite & ~never_best]
    best = None
    if direction is not None and len(contenders):
        best = contenders.values.argmin() if direction is Direction.MIN else contenders.values.argmax()
    return Statistics(
        count=len(points),
        last=float(points.values[-1]),
        min=float(values.min()) if len(values) else None,
        max=float(values.max()) if len(values) else None,
        best=None if best is None else float(contenders.values[best]),
        best_step=None if best is None else int(contenders.steps[best]),
        direction=direction,
    )


def _zeros_that_mask_nan(curves: Mapping[str, Series]) -> Mask:
    """By default the Trainer logs a window of NaN losses as exactly 0.0."""
    loss = curves["loss"]
    zero: Mask = loss.values == 0
    if not zero.any():
        return zero
    masked = np.zeros_like(zero)
    witnessed = np.zeros_like(zero)
    if norm := curves.get("grad_norm"):
        masked |= np.isin(loss.steps, norm.steps[~np.isfinite(norm.values)])
        witnessed = np.isin(loss.steps, norm.steps[np.isfinite(norm.values) & (norm.values > 0)])
    if evaluation := curves.get("eval_loss"):
        following = np.minimum(np.searchsorted(evaluation.steps, loss.steps), len(evaluation) - 1)
        masked |= ~np.isfinite(evaluation.values[following]) & ~witnessed
    # With no gradient to vouch for it, a drop from a sizeable loss straight to 0.0 is no learning.
    last_nonzero = np.maximum.accumulate(np.where(zero, 0, np.arange(len(loss))))
    masked |= ~(np.abs(loss.values[last_nonzero]) <= _ROUNDS_TO_ZERO) & ~witnessed & _stays_zero(zero)
    return zero & masked


def _stays_zero(zero: Mask) -> Mask:
    """The zeros from which the loss never comes back, if there are several."""
    trailing = np.logical_and.accumulate(zero[::-1])[::-1]
    return trailing if trailing.sum() > 1 else np.zeros_like(zero)
