"""The last, lowest, highest and best value of each metric."""

from collections.abc import Container, Mapping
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
    return found | {name: _of_curve(name, curves, natural_direction(name, curves)) for name in curves}


def natural_direction(name: str, curves: Container[str]) -> Direction | None:
    # GRPO's loss is zero, negative or rising by nature.
    is_grpo = "loss" in curves and "reward" in curves and ("reward_std" in curves or "kl" in curves)
    return None if is_grpo and name in ("loss", "eval_loss") else direction_of(name)


def statistics_under(
    direction: Direction | None, name: str, found: Statistics, curves: Mapping[str, Points], last_step: int
) -> Statistics:
    if found.count:
        return _of_curve(name, curves, direction)
    return replace(_statistics(Points(np.array([last_step]), np.array([found.last])), direction), count=0)


def extended(known: Statistics | None, points: Points, direction: Direction | None, last: float) -> Statistics:
    """Of a curve that has gained these points, and now ends in `last`."""
    new = _statistics(points, direction)
    if known is None or not known.count:
        return new
    sign = -1 if direction is Direction.MAX else 1
    contenders = (one for one in (known, new) if one.best is not None)
    best = min(contenders, key=lambda one: (sign * (one.best or 0), one.best_step), default=new)
    ends = [value for one in (known, new) for value in (one.min, one.max) if value is not None]
    lowest, highest = min(ends, default=None), max(ends, default=None)
    return Statistics(known.count + new.count, last, lowest, highest, best.best, best.best_step, direction)


def may_mask_nan(before: Statistics | None, loss: Statistics, new: Mapping[str, Points]) -> bool:
    """Whether the new points can change which zeros of the loss stand for NaN. Only the whole curve tells that."""
    if loss.direction is not Direction.MIN or loss.min is None or loss.min > 0:
        return False
    has_zero = "loss" in new and not new["loss"].values.all()
    has_witness = "eval_loss" in new or ("grad_norm" in new and not np.isfinite(new["grad_norm"].values).all())
    return has_zero or has_witness or (before is not None and before.last == 0)


def _of_curve(name: str, curves: Mapping[str, Points], direction: Direction | None) -> Statistics:
    is_loss = name == "loss" and direction is Direction.MIN
    return _statistics(curves[name], direction, _zeros_that_mask_nan(curves) if is_loss else None)


def _statistics(points: Points, direction: Direction | None, never_best: Mask | None = None) -> Statistics:
    finite = np.isfinite(points.values)
    contenders = points if finite.all() else points[finite]
    values = contenders.values
    if never_best is not None and never_best.any():
        contenders = points[finite & ~never_best]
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


def _zeros_that_mask_nan(curves: Mapping[str, Points]) -> Mask:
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
