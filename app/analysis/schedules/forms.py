"""Which shapes are worth fitting to an outline, the simplest first, and where each fit starts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .fit import Form
from .outline import Outline, Sample
from .schedule import DEEPSPEED_COSINE_END, POLYNOMIAL_END, STABLE_DECAY_RAMPS, Schedule, Shape


def forms_for(outline: Outline, sample: Sample, max_steps: int | None) -> Iterator[Form]:
    ramps = _possible_ramps(outline, sample)
    if not len(outline.fall):
        if len(outline.top) > 1:
            yield from _flat(outline, ramps, max_steps)
        return
    plateau = len(outline.top) > 1 and not outline.rises_again
    long_plateau = plateau and len(outline.top) > max(3, len(outline.fall) // 10)
    if long_plateau:
        yield from _stable_decays(outline, ramps, max_steps)
    yield from _decays(outline, ramps, max_steps)
    if not long_plateau and not outline.rises_again:
        yield from _stable_decays(outline, ramps, max_steps)


def _possible_ramps(outline: Outline, sample: Sample) -> tuple[str, ...]:
    rise = sample.rise[sample.rise.values > 0]
    curved = ("log", "cosine", "1-sqrt")
    if len(rise) < 3:
        return ("linear", *curved) if len(outline.rise) else ("linear",)
    above_chord = rise.values - np.interp(rise.steps, rise.steps[[0, -1]], rise.values[[0, -1]])
    if np.abs(above_chord).max() <= 3 * outline.rounding.errors(rise.values).max():
        return ("linear",) if outline.rounding.exact or len(rise) > 8 else ("linear", *curved)
    return curved


def _warmup_guess(outline: Outline) -> float:
    """A first guess at the warm-up's length. It lies between whole steps, since no derivative holds at a corner."""
    if len(outline.rise):
        return max(float(outline.top.steps[0]) - 1.3, 1.3)
    return max(float(outline.top.steps[0]) / 2 - 1, 0.3)


def _flat(outline: Outline, ramps: tuple[str, ...], max_steps: int | None) -> Iterator[Form]:
    peak = float(outline.top.values[0])
    numbers = {"peak": peak, "warmup_steps": _warmup_guess(outline)}
    free = ("peak", "warmup_steps")
    if "linear" in ramps:
        yield Form(Schedule(Shape.CONSTANT_WITH_WARMUP, numbers), free)
    for ramp in ramps:
        if ramp in ("linear", "log"):
            guess = Schedule(Shape.DEEPSPEED_CONSTANT, {**numbers, "warmup_min_lr": 0.0}, ramp)
            yield Form(guess, (*free, "warmup_min_lr"), {"warmup_min_lr": 0})


def _decays(outline: Outline, ramps: tuple[str, ...], max_steps: int | None) -> Iterator[Form]:
    peak, warmup = float(outline.top.values[0]), _warmup_guess(outline)
    last_step, lowest = float(outline.fall.steps[-1]), float(outline.fall.values[-1])
    fallen, elapsed = 1 - lowest / peak, max(last_step - warmup, 1)
    # Where a straight line and a cosine through the lowest point would reach zero.
    line_end = warmup + elapsed / fallen
    cosine_end = warmup + elapsed * np.pi / max(float(np.arccos(1 - 2 * fallen)), 1e-9)
    warms = bool(len(outline.rise))

    def form(shape: Shape, end: float, ramp: str = "linear", **options: float) -> Form:
        numbers = {"peak": peak, "warmup_steps": warmup, "total_steps": float(max_steps or end), **options}
        free = ("peak", "warmup_steps", *options, *(() if max_steps else ("total_steps",)))
        if not warms and shape in (Shape.LINEAR, Shape.POLYNOMIAL):
            # These look the same after any warm-up, given another peak.
            numbers["warmup_steps"], free = 0, tuple(name for name in free if name != "warmup_steps")
        defaults = {"warmup_steps": 0, "warmup_min_lr": 0, "min_lr": 0, "power": 1, "total_steps": last_step}
        if shape is Shape.POLYNOMIAL:
            defaults["min_lr"] = POLYNOMIAL_END
        if shape is Shape.DEEPSPEED_COSINE:
            defaults["min_lr"] = DEEPSPEED_COSINE_END * peak
        return Form(Schedule(shape, numbers, ramp), free, defaults)

    cycles = 0.5 * max((max_steps or cosine_end) - warmup, 1) / (cosine_end - warmup)
    floor = lowest / 2
    falls_only = not outline.rises_again
    if "linear" in ramps:
        if falls_only:
            yield form(Shape.LINEAR, line_end)
        yield form(Shape.COSINE, cosine_end)
        if falls_only:
            yield from _inverse_roots(outline, peak, warmup)
            yield form(Shape.COSINE_MIN_LR, cosine_end, min_lr=floor)
            # Power 1 comes first: near it, a free power and the lag stand in for each other, and the fit stalls.
            line = form(Shape.POLYNOMIAL, line_end, min_lr=floor)
            yield replace(line, guess=line.guess.having(power=1.0))
            yield form(Shape.POLYNOMIAL, line_end, power=_power_guess(outline, warmup * warms, max_steps), min_lr=floor)
            if warms:
                yield form(Shape.COSINE_WARMUP_MIN_LR, cosine_end, min_lr=floor)
        if max_steps:
            yield form(Shape.COSINE, cosine_end, num_cycles=cycles)
    for ramp in ramps if warms and falls_only else ():
        if ramp in ("linear", "log"):
            yield form(Shape.DEEPSPEED_LINEAR, line_end, ramp, min_lr=0)
            yield form(Shape.DEEPSPEED_COSINE, cosine_end, ramp, min_lr=floor, warmup_min_lr=0)
    if "linear" in ramps:
        if warms and falls_only:
            yield form(Shape.COSINE_WARMUP_MIN_LR, cosine_end, min_lr=floor, warmup_min_lr=0)
        if max_steps:
            yield form(Shape.COSINE_MIN_LR, cosine_end, num_cycles=cycles, min_lr=floor)
        if max_steps and warms:
            yield form(Shape.COSINE_WARMUP_MIN_LR, cosine_end, num_cycles=cycles, min_lr=floor)


def _power_guess(outline: Outline, warmup: float, max_steps: int | None) -> float:
    middle = len(outline.fall) // 2
    left = 1 - (outline.fall.steps[middle] - warmup) / max((max_steps or 0) - warmup, 1)
    power = np.log(outline.fall.values[middle] / outline.top.values[0]) / np.log(left)
    return float(power) if 0.1 < power < 10 else 1.5


def _inverse_roots(outline: Outline, peak: float, warmup: float) -> Iterator[Form]:
    guess = Schedule(Shape.INVERSE_SQRT, {"peak": peak, "warmup_steps": warmup})
    share = (float(outline.fall.values[-1]) / peak) ** 2
    timescale = max((float(outline.fall.steps[-1]) - warmup) * share / max(1 - share, 1e-12), 1)
    if len(outline.rise):
        yield Form(guess, ("peak", "warmup_steps"))
        yield Form(guess.having(timescale=timescale), ("peak", "warmup_steps", "timescale"))
    else:
        yield Form(guess.having(warmup_steps=0), ("peak",))
        yield Form(guess.having(warmup_steps=1), ("peak",))
        yield Form(guess.having(warmup_steps=0, timescale=timescale), ("peak", "timescale"))


def _stable_decays(outline: Outline, ramps: tuple[str, ...], max_steps: int | None) -> Iterator[Form]:
    peak, lowest = float(outline.top.values[0]), float(outline.fall.values[-1])
    start, last_step = float(outline.top.steps[-1]) - 1.3, float(outline.fall.steps[-1])
    floor = min(lowest / 2, float(outline.rise.values[0]) / 2 if len(outline.rise) else peak)
    fallen = (peak - lowest) / (peak - floor)
    progress = {"cosine": float(np.arccos(1 - 2 * fallen)) / np.pi, "linear": fallen, "1-sqrt": fallen**2}
    warms = bool(len(outline.rise))
    free = ("min_lr", "decay_end", "peak", *(("warmup_steps",) if warms else ()), "decay_start")
    defaults = {"min_lr": 0, "decay_end": max_steps or last_step}
    for ramp in ramps:
        for decay, share in progress.items() if ramp in STABLE_DECAY_RAMPS else ():
            numbers = {
                "peak": peak,
                "warmup_steps": _warmup_guess(outline) if warms else 0,
                "min_lr": floor,
                "decay_start": start + (0.5 * float(outline.fall.steps[0] - outline.top.steps[-1])),
                "decay_end": start + (last_step - start) / max(share, 1e-9),
            }
            yield Form(Schedule(Shape.STABLE_DECAY, numbers, ramp, decay), free, defaults)
