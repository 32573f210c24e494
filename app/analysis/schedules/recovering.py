"""Finds the schedule behind the logged rates: proposes candidates, and lets every rate judge them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from ...domain.series import Points
from .arguments import configured_schedule, follows_a_metric
from .fitting import Budget, Fitter
from .forms import forms_for
from .lags import Lags, lags_behind
from .outline import Outline, spread
from .plausibility import complexity, doubt_about, is_supported
from .rounding import Rounding
from .schedule import Schedule, Shape

_ITERATIONS = 400
_MOST_CANDIDATES = 60
_PREVIEW = 2000
_LAST_STEP = 2**53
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


def usable_rates(logged: Points) -> Points:
    """Finite rates, one for each step: the latest, which is the one that a resumed run went on with."""
    logged = Points(logged.steps, logged.values)
    finite = np.isfinite(logged.values)
    rates = logged if finite.all() else logged[finite]
    latest = rates.steps[1:] != rates.steps[:-1]
    return rates if latest.all() else rates[np.append(latest, True)]


def is_warming_up(rates: Points) -> bool:
    """Whether the rate has only risen so far."""
    return bool(rates.values[-1] > rates.values[-2] and (rates.values[1:] >= rates.values[:-1]).all())


def recover(rates: Points, max_steps: int | None, finished: bool, config: Mapping[str, Any]) -> Recovery | None:
    """`rates` are usable ones, at least three."""
    if rates.values.min() < 0 or not _LOWEST_PEAK < rates.values.max() < _HIGHEST_PEAK:
        return None
    if rates.steps[0] < 0 or rates.steps[-1] > _LAST_STEP:
        return None
    max_steps = max_steps if max_steps and 0 < max_steps <= _LAST_STEP else None
    with np.errstate(all="ignore"):
        preview = spread(rates, _PREVIEW)
        rounding = Rounding.of(np.append(preview.values, rates.values.max()))
        outline = Outline.of(rates, rounding)
        configured = configured_schedule(config, max_steps)
        best, least_doubt = None, np.inf
        for schedule in islice(_candidates(outline, configured, max_steps, finished), _MOST_CANDIDATES):
            if len(preview) < len(rates) and not lags_behind(schedule, preview, rounding):
                continue
            lags = lags_behind(schedule, rates, rounding)
            if not lags or not is_supported(schedule, lags, outline, configured=schedule is configured):
                continue
            doubt = doubt_about(schedule, lags, outline)
            if doubt + complexity(schedule) < least_doubt:
                best, least_doubt = Recovery(schedule, lags), doubt + complexity(schedule)
            if not doubt:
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
    """A finished run that never left its warm-up shows no decay, and so gets the default one, or else none."""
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
    if not len(outline.rise) and fitted.shape in (Shape.LINEAR, Shape.POLYNOMIAL, Shape.INVERSE_SQRT):
        yield from _with_unseen_warmup(fitted, outline)
    yield fitted


def _with_unseen_warmup(fitted: Schedule, outline: Outline) -> Iterator[Schedule]:
    """A warm-up that ended before the first log shows only in that it makes the peak a round number."""
    shortest = int(fitted.numbers["warmup_steps"])
    if fitted.shape is Shape.INVERSE_SQRT and not shortest and "timescale" not in fitted.numbers:
        return
    warmups = np.arange(shortest, min(int(outline.top.steps[0]), 50_000) + 1, dtype=np.float64)
    peaks = fitted.rates(warmups)
    warmups, peaks = warmups[peaks > 0], peaks[peaks > 0]
    errors = outline.rounding.errors(peaks)
    for digits in (2, 3):
        units = 10 ** (np.floor(np.log10(peaks)) - digits + 1)
        misses = np.abs(peaks - (peaks / units).round() * units)
        # With so many lengths to choose from, a round peak must not be likely to turn up by chance.
        telling = errors * np.minimum(warmups + 1, 50) < 0.3 * units
        for at in np.flatnonzero((misses <= errors) & telling)[:3]:
            timescale = (
                {"timescale": fitted.numbers["timescale"] + warmups[at]} if "timescale" in fitted.numbers else {}
            )
            yield fitted.having(peak=float(f"{peaks[at]:.{digits - 1}e}"), warmup_steps=warmups[at], **timescale)


def _typed(rate: float, rounding: Rounding) -> float:
    """Undoes the rounding to float32."""
    return float(f"{rate:.6e}") if rounding.relative else float(rate)
