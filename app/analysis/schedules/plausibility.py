"""Whether a schedule that matches the rates is more than a coincidence."""

import numpy as np

from ...domain.series import Points
from .lags import Lags
from .outline import Outline, spread
from .schedule import DEEPSPEED, DEEPSPEED_COSINE_END, FLAT, Schedule, Shape

_OPTIONS = ("min_lr", "warmup_min_lr", "num_cycles", "power", "timescale", "decay_start", "decay_end")


def is_supported(schedule: Schedule, lags: Lags, outline: Outline, *, configured: bool) -> bool:
    if not _could_be_configured(schedule):
        return False
    rising, falling = _distinct(outline.rise), _distinct(outline.fall)
    # Rates too coarse to show single steps let a growing lag absorb any misfit.
    if not lags.distinct and len(lags.jumps) > (rising + falling) / 10:
        return False
    if configured or schedule.shape is Shape.CONSTANT:
        return True
    numbers = schedule.numbers
    options = sum(bool(numbers.get(name)) for name in _OPTIONS)
    decays = schedule.shape not in FLAT and numbers["warmup_steps"] != numbers.get("total_steps")
    # The highest rate may already be part of the decay.
    late_top = len(outline.rise) > 0 and outline.top.steps[0] - lags.final > numbers["warmup_steps"]
    if decays and falling + late_top < options + 2:
        return False
    chosen = 1 + options + bool(numbers["warmup_steps"])
    jumps = len(lags.jumps) / 2 if outline.rounding.exact else len(lags.jumps)
    return rising + min(len(outline.top), 2) + falling > chosen + jumps


def is_evident(schedule: Schedule, lags: Lags, outline: Outline, max_steps: int | None) -> bool:
    """Whether the rates themselves show all that the schedule claims. Without arguments, nothing else is told."""
    numbers, rising = schedule.numbers, _distinct(outline.rise)
    lags_from_the_start = (
        bool(lags.jumps) and lags.jumps[0][0] <= (outline.rise if rising else outline.top).steps[:2].max()
    )
    # A number that nobody would type is a fact only where the rates are exact and show the way up to the peak.
    if not lags.distinct or not (
        schedule.is_plain or (outline.rounding.exact and rising > 1 and not lags_from_the_start)
    ):
        return False
    # A warm-up that was hardly logged can't be told from skipped updates, nor from another end.
    if rising < 2 and numbers["warmup_steps"] and (not max_steps or lags_from_the_start or schedule.shape in FLAT):
        return False
    if not rising and not max_steps and lags_from_the_start:
        return False
    match schedule.shape:
        case Shape.INVERSE_SQRT:
            return bool(rising or not (numbers["warmup_steps"] or "timescale" in numbers))
        case Shape.RESTARTS:
            return outline.rises_again
        case Shape.COSINE:
            return outline.rises_again or numbers.get("num_cycles", 0) < 1
        case Shape.COSINE_MIN_LR:
            # DeepSpeed's cosine ends at that share of its peak.
            is_its_own = numbers["min_lr"] > 2 * DEEPSPEED_COSINE_END * numbers["peak"]
            return is_its_own and (outline.rises_again or "num_cycles" not in numbers)
        case Shape.STABLE_DECAY:
            return bool(numbers["decay_start"] - numbers["warmup_steps"] > outline.fall.steps[-1] / 10)
        case Shape.COSINE_WARMUP_MIN_LR:
            return rising > 1 and bool(numbers["min_lr"]) and not lags_from_the_start
        case Shape.POLYNOMIAL:
            return numbers.get("power") != 1 or (bool(numbers["min_lr"]) and not lags.jumps)
    if schedule.shape in DEEPSPEED:
        # A straight warm-up from 0 is also the Trainer's.
        is_its_own = (
            schedule.warmup_type == "log" or numbers.get("warmup_min_lr") or schedule.shape is Shape.DEEPSPEED_COSINE
        )
        return rising > 2 and bool(is_its_own or numbers.get("min_lr")) and not lags_from_the_start
    return True


def _could_be_configured(schedule: Schedule) -> bool:
    numbers = schedule.numbers
    peak, warmup = numbers["peak"], numbers["warmup_steps"]
    return bool(
        0 <= numbers.get("min_lr", 0) < peak
        and 0 <= numbers.get("warmup_min_lr", 0) < peak
        and warmup <= numbers.get("total_steps", warmup)
        and warmup <= numbers.get("decay_start", warmup) < numbers.get("decay_end", np.inf)
        and 0 < numbers.get("power", 1) <= 10
        and numbers.get("timescale", 1) > 0
    )


def _distinct(phase: Points) -> int:
    return len(np.unique(spread(phase, 1000).values))
