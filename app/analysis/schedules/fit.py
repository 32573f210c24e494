"""Least squares, then settling each number on a value that a person would have typed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...domain.series import Floats
from .lags import SLACK
from .outline import Sample
from .rounding import Rounding
from .schedule import FACTORS, RATES, STEPS, Schedule

_MOST_ITERATIONS = 16
_SHORTER_STEPS = np.array([[0.6], [0.3], [0.1], [0.02], [0]])
# Changes that move the curve less than this, relatively, cancel out: the rates cannot tell them.
_WEAKEST = 1e-7
_LIKELY_SKIPS = 6
_LAGS = ("warmup_lag", "lag")


@dataclass(frozen=True)
class Form:
    """A first guess, with the numbers that may move, in the order in which they are settled."""

    guess: Schedule
    free: tuple[str, ...]
    defaults: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Budget:
    """Bounds the work on rates that nothing fits."""

    iterations: int


@dataclass(frozen=True)
class _Solution:
    numbers: dict[str, float]
    # How far each free number could be from its fitted value.
    leeway: dict[str, float]
    # What came of fixing one more number, kept so that no fit is paid for twice.
    settled: dict[tuple[str, float, tuple[str, ...]], "_Solution | None"] = field(default_factory=dict)


class Fitter:
    def __init__(self, sample: Sample, rounding: Rounding, budget: Budget) -> None:
        self._steps = np.concatenate([sample.rise.steps, sample.rest.steps]).astype(np.float64)
        self._values = np.concatenate([sample.rise.values, sample.rest.values])
        self._rising = np.arange(len(self._steps)) < len(sample.rise)
        # Where each point's phase is known, the fit has no corner to get stuck in.
        self._warming = self._rising if sample.clear_phases else None
        self._lags = ("lag",) if sample.one_lag else _LAGS
        self._top = float(self._values.max())
        errors = rounding.errors(self._values)
        # Rates near zero must not outweigh all others while the guess is still far off.
        self._errors = np.maximum(errors, 0.02 * errors.max())
        # Derivatives by differences are too rough to support a narrower leeway.
        self._caution = 4 * max(1.0, 1e-6 * self._top / float(errors.max()))
        self._budget = budget

    def schedules(self, form: Form) -> Iterator[Schedule]:
        """Yields the schedules of that form which fit the sample, the plainest first."""
        # Between the two lags of logging, and clear of the 0 that DeepSpeed starts with.
        numbers = {**form.guess.numbers, **dict.fromkeys(self._lags, 0.5)}
        free = self._lags + form.free
        if solution := self._solve(form, numbers, free):
            # A wrong lag can be made up for by less round rates, so every lag is tried with the roundest first.
            tried = []
            for roundest in (True, False):
                for schedule in self._settle(form, solution, free, (), roundest):
                    if schedule not in tried:
                        tried.append(schedule)
                        yield schedule

    def _settle(
        self, form: Form, solution: _Solution, pending: tuple[str, ...], loose: tuple[str, ...], roundest: bool
    ) -> Iterator[Schedule]:
        if not pending:
            numbers = {name: value for name, value in solution.numbers.items() if name not in _LAGS}
            yield form.guess.having(**numbers)
            return
        name, later = pending[0], pending[1:]
        for value in _plain_values(name, solution, form.defaults, roundest):
            if (choice := (name, value, loose)) not in solution.settled:
                solution.settled[choice] = self._solve(form, {**solution.numbers, name: value}, later + loose)
            if settled := solution.settled[choice]:
                yield from self._settle(form, settled, later, loose, roundest)
        if name in (*RATES, "power") and not roundest:
            yield from self._settle(form, solution, later, (*loose, name), roundest)

    def _solve(self, form: Form, numbers: dict[str, float], free: tuple[str, ...]) -> _Solution | None:
        """Gauss-Newton, given up as soon as it stalls."""
        point = np.array([numbers[name] for name in free])
        if not free:
            fits = np.abs(self._misfits(form, numbers, free, point[None])).max() <= SLACK
            return _Solution(numbers, {}) if fits else None
        sizes = np.array([self._nudge(name, numbers[name]) for name in free])
        nudges = np.concatenate([np.zeros((1, len(free))), np.diag(sizes), np.diag(-sizes)])
        last_point, last_cost, fits = point, np.inf, False
        for iteration in range(_MOST_ITERATIONS):
            self._budget.iterations -= 1
            misfits = self._misfits(form, numbers, free, point + nudges)
            if iteration and not misfits[0] @ misfits[0] < last_cost:
                trials = last_point + _SHORTER_STEPS * (point - last_point)
                costs = (self._misfits(form, numbers, free, trials) ** 2).sum(axis=1)
                point = trials[np.fmin(costs, np.inf).argmin()]
                misfits = self._misfits(form, numbers, free, point + nudges)
            misfit, cost = misfits[0], float(misfits[0] @ misfits[0])
            # Improving on a fit may miss a single point by more, which does not undo it.
            fits = fits or np.abs(misfit).max() <= SLACK
            if self._budget.iterations < 0 or not np.abs(misfits).max() < 1e100:
                return None
            if not fits and not cost < 0.9 * last_cost:
                return None
            slopes = (misfits[1 : len(free) + 1] - misfits[len(free) + 1 :]) / 2
            norms = np.maximum(np.sqrt((slopes * slopes).sum(axis=1)), 1e-12)
            directions, strengths, components = np.linalg.svd(slopes / norms[:, None], full_matrices=False)
            inverse = directions * (sizes / norms)[:, None] / np.maximum(strengths, 1e-12)
            felt = strengths > _WEAKEST
            if fits and (iteration or cost < 0.4 * len(misfit)):
                leeway = self._caution * np.sqrt((inverse * inverse).sum(axis=1))
                leeway[(directions[:, felt] ** 2).sum(axis=1) < 1 - 1e-9] = np.inf
                fitted = dict(zip(free, point.tolist(), strict=True))
                return _Solution(numbers | fitted, dict(zip(free, leeway.tolist(), strict=True)))
            last_point, last_cost = point, cost
            point = point - inverse @ (components @ misfit * felt)
        return None

    def _nudge(self, name: str, value: float) -> float:
        if name in RATES:
            return 1e-4 * self._top
        return 1e-5 if name in FACTORS else max(2e-3, 1e-7 * abs(value))

    def _misfits(self, form: Form, numbers: dict[str, float], free: tuple[str, ...], points: Floats) -> Floats:
        """How far the rates are off, in rounding errors, with a row for each row of `points`."""
        schedule = form.guess.having(**numbers | {name: points[:, at : at + 1] for at, name in enumerate(free)})
        lag = schedule.numbers["lag"]
        if "warmup_lag" in numbers:
            lag = np.where(self._rising, schedule.numbers["warmup_lag"], lag)
        rates = schedule.rates(self._steps - lag + np.zeros((len(points), 1)), self._warming)
        return np.asarray((rates - self._values) / self._errors)


def _plain_values(name: str, solution: _Solution, defaults: Mapping[str, float], roundest: bool) -> list[float]:
    numbers, digits = solution.numbers, 2 if roundest else 3
    fitted, leeway = numbers[name], solution.leeway[name]
    if not math.isfinite(fitted):
        return []
    values = [defaults[name]] if name in defaults else []
    if name == "lag" and "warmup_lag" in numbers:
        earlier = int(numbers["warmup_lag"])
        values += [lag for lag in (*range(earlier, earlier + _LIKELY_SKIPS), round(fitted)) if lag >= earlier]
    elif name in _LAGS:
        values += [1, 0, *range(2, _LIKELY_SKIPS), round(fitted)]
    elif name in STEPS:
        values += [*(round(value) for value in _rounded(fitted, 3) if leeway > 1), round(fitted)]
        values += [math.floor(fitted), math.ceil(fitted), math.floor(fitted) - 1, math.ceil(fitted) + 1]
    elif name in RATES and name != "peak" and numbers["peak"] > 0:
        peak = _rounded(numbers["peak"], digits)[-1] if roundest else numbers["peak"]
        shares = [share * peak for share in _rounded(fitted / peak, digits)]
        values += [value for pair in zip(shares, _rounded(fitted, digits), strict=True) for value in pair]
    else:
        values += _rounded(fitted, digits)
    return [float(value) for value in dict.fromkeys(values) if value >= 0 and abs(value - fitted) <= leeway]


def _rounded(value: float, most_digits: int) -> list[float]:
    """The value rounded to one significant digit, to two, and so on."""
    return [float(f"{value:.{digits}e}") for digits in range(most_digits)]
