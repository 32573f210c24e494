"""Finds the schedule behind the logged rates: proposes candidates, and lets every rate judge them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from ...domain.limits import MAX_STEP
from ...domain.series import Points
from .arguments import configured_schedule, follows_a_metric
from .fit import Budget, Fitter
from .forms import forms_for
from .lags import Lags, lags_behind
from .outline import Outline, spread
from .plausibility import is_evident, is_supported
from .rounding import Rounding
from .schedule import Schedule, Shape

_ITERATIONS = 400
_MOST_CANDIDATES = 60
_PREVIEW = 2000
_LOWEST_PEAK, _HIGHEST_PEAK = 1e-30, 1e30


@dataclass(frozen=True)
class Recovery:
    schedule: Schedule
    lags: Lags

    @property
    def has_a_later_twin(self) -> bool:
        """cosine_with_min_lr logs the same rates as cosine_warmup_with_min_lr does with a lag of one more."""
        return self.schedule.shape is Shape.COSINE_MIN_LR and self.lags.initial == 0

    def later_twin(self) -> Self:
        lags = replace(self.lags, initial=1, jumps=[(step, lag + 1) for step, lag in self.lags.jumps])
        return replace(self, schedule=replace(self.schedule, shape=Shape.COSINE_WARMUP_MIN_LR), lags=lags)


def is_warming_up(rates: Points) -> bool:
    """Whether the rate has only risen so far."""
    return bool(rates.values[-1] > rates.values[-2] and (rates.values[1:] >= rates.values[:-1]).all())


def recover(rates: Points, max_steps: int | None, finished: bool, config: Mapping[str, Any]) -> Recovery | None:
    """Finds the schedule behind three or more finite rates, one for each step, or None if no schedule is evident."""
    if rates.values.min() < 0 or not _LOWEST_PEAK < rates.values.max() < _HIGHEST_PEAK:
        return None
    if rates.steps[0] < 0 or rates.steps[-1] > MAX_STEP:
        return None
    max_steps = max_steps if max_steps and 0 < max_steps <= MAX_STEP else None
    with np.errstate(all="ignore"):
        preview = spread(rates, _PREVIEW)
        rounding = Rounding.of(np.append(preview.values, rates.values.max()))
        outline = Outline.of(rates, rounding)
        configured = configured_schedule(config, max_steps)
        best = None
        for schedule in islice(_candidates(outline, configured, max_steps, finished), _MOST_CANDIDATES):
            if len(preview) < len(rates) and not lags_behind(schedule, preview, rounding):
                continue
            lags = lags_behind(schedule, rates, rounding)
            if not lags or not is_supported(schedule, lags, outline, configured=schedule is configured):
                continue
            if schedule is not configured and not is_evident(schedule, lags, outline, max_steps):
                # An exact fit with odd numbers leaves nothing to search for.
                if rounding.exact and not (schedule.is_plain or lags.jumps or len(outline.rise)):
                    return None
                continue
            if best is None:
                best = Recovery(schedule, lags)
            elif len(lags.jumps) < len(best.lags.jumps) or lags.final < best.lags.final - 1:
                # Skips are claimed only if no other reading does with fewer.
                return None
            if schedule is configured or not best.lags.jumps:
                break
    return None if best and best.schedule.shape is Shape.CONSTANT and follows_a_metric(config) else best


def _candidates(
    outline: Outline, configured: Schedule | None, max_steps: int | None, finished: bool
) -> Iterator[Schedule]:
    if configured:
        yield configured
    if not len(outline.rise) and not len(outline.fall):
        yield Schedule(Shape.CONSTANT, {"peak": _typed(outline.top.values[0], outline.rounding), "warmup_steps": 0})
        return
    # With no lag, the last step of a warm-up that fills the run logs 0.
    if len(outline.top) == 1 and outline.fall.steps.tolist()[:2] in ([], [max_steps]):
        yield from _endless_warmups(outline, max_steps) if finished and max_steps and len(outline.rise) else ()
        return
    budget = Budget(_ITERATIONS)
    for sample in outline.samples():
        fitter = Fitter(sample, outline.rounding, budget)
        for form in forms_for(outline, sample, max_steps):
            for fitted in fitter.schedules(form):
                yield from _readings(fitted, outline)
            if budget.iterations < 0:
                return


def _endless_warmups(outline: Outline, max_steps: int) -> Iterator[Schedule]:
    """Candidates for a finished run that never left its warm-up. It shows no decay, so it gets the default or none."""
    rates = Points.join([outline.rise[-8:], outline.top])
    slope = (np.diff(rates.values) / np.diff(rates.steps)).max()
    for digits in (2, 12):
        peak = float(f"{slope * max_steps:.{digits}e}")
        yield Schedule(Shape.LINEAR, {"peak": peak, "warmup_steps": max_steps, "total_steps": max_steps})
        yield Schedule(Shape.CONSTANT_WITH_WARMUP, {"peak": peak, "warmup_steps": max_steps})


def _readings(fitted: Schedule, outline: Outline) -> Iterator[Schedule]:
    """The schedules that share the fitted stretch of curve, the likeliest first."""
    if fitted.shape is Shape.COSINE_MIN_LR and not fitted.numbers["min_lr"]:
        fitted = Schedule(Shape.COSINE, {name: value for name, value in fitted.numbers.items() if name != "min_lr"})
    cycles = fitted.numbers.get("num_cycles", 0)
    if fitted.shape is Shape.COSINE and cycles >= 1 and 2 * cycles % 1 == 0:
        yield replace(fitted, shape=Shape.RESTARTS).having(num_cycles=2 * cycles)
    yield fitted


def _typed(rate: float, rounding: Rounding) -> float:
    """Undoes the rounding to float32."""
    return float(f"{rate:.6e}") if rounding.relative else float(rate)
