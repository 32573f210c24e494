"""Whether a schedule that matches the rates is more than a coincidence."""

import numpy as np

from ...domain.series import Points
from .lags import Lags
from .outline import Outline, spread
from .schedule import FLAT, Schedule, Shape, is_round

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
    options = option_count(schedule)
    decays = schedule.shape not in FLAT and numbers["warmup_steps"] != numbers.get("total_steps")
    # The highest rate may already be part of the decay.
    late_top = len(outline.rise) > 0 and outline.top.steps[0] - lags.final > numbers["warmup_steps"]
    if decays and falling + late_top < options + 2:
        return False
    chosen = 1 + options + bool(numbers["warmup_steps"])
    jumps = len(lags.jumps) / 2 if outline.rounding.exact else len(lags.jumps)
    return rising + min(len(outline.top), 2) + falling > chosen + jumps


def option_count(schedule: Schedule) -> int:
    return sum(bool(schedule.numbers.get(name)) for name in _OPTIONS)


def complexity(schedule: Schedule) -> float:
    """In the unit of `option_count`. A second or third digit in the peak weighs more than two options."""
    return option_count(schedule) + sum(2.5 for digits in (1, 2) if not is_round(schedule.numbers["peak"], digits))


def doubt_about(schedule: Schedule, lags: Lags, outline: Outline) -> float:
    """0 if no further search is worthwhile. Otherwise in the unit of `option_count`."""
    # An odd peak among exact rates is a fact, as after a search. Beside a round peak, an odd option is suspect.
    searched = outline.rounding.exact and not is_round(schedule.numbers["peak"])
    doubt = 0.0 if searched or schedule.is_plain else 2.5
    # Skips before the first rate lift a straight fall just as a floor does, so look for a rounder peak.
    if lags.jumps and lags.jumps[0][0] == outline.top.steps[0] and not is_round(schedule.numbers["peak"], 1):
        doubt += 0.25
    if not lags.distinct:
        return doubt + 0.5
    # One lost step at the start or at the peak may be a shape that counts its steps differently.
    corners = (outline.rise.steps[:1], outline.top.steps[:1], outline.fall.steps[:1])
    if lags.jumps and len(outline.rise) and lags.final <= 2 and lags.jumps[0][0] in np.concatenate(corners):
        return doubt + 1.5
    return doubt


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
