"""The closed forms of the Trainer's and DeepSpeed's schedulers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from ...domain.series import Floats, Mask


class Shape(StrEnum):
    """A scheduler, by the name that the Trainer or DeepSpeed gives it."""

    CONSTANT = "constant"
    CONSTANT_WITH_WARMUP = "constant_with_warmup"
    LINEAR = "linear"
    COSINE = "cosine"
    RESTARTS = "cosine_with_restarts"
    POLYNOMIAL = "polynomial"
    INVERSE_SQRT = "inverse_sqrt"
    COSINE_MIN_LR = "cosine_with_min_lr"
    COSINE_WARMUP_MIN_LR = "cosine_warmup_with_min_lr"
    STABLE_DECAY = "warmup_stable_decay"
    DEEPSPEED_CONSTANT = "WarmupLR"
    DEEPSPEED_LINEAR = "WarmupDecayLR"
    DEEPSPEED_COSINE = "WarmupCosineLR"


DEEPSPEED = (Shape.DEEPSPEED_CONSTANT, Shape.DEEPSPEED_LINEAR, Shape.DEEPSPEED_COSINE)
FLAT = (Shape.CONSTANT, Shape.CONSTANT_WITH_WARMUP, Shape.DEEPSPEED_CONSTANT)
STABLE_DECAY_RAMPS = ("linear", "cosine", "1-sqrt")
POLYNOMIAL_END = 1e-7
DEEPSPEED_COSINE_END = 1e-4
TIMESCALE_WITHOUT_WARMUP = 10_000

RATES = ("peak", "min_lr", "warmup_min_lr")
STEPS = ("warmup_steps", "total_steps", "decay_start", "decay_end", "timescale")
FACTORS = ("num_cycles", "power")


@dataclass(frozen=True)
class Schedule:
    shape: Shape
    # Those of RATES, STEPS and FACTORS that the shape uses. While fitting, each is a column of alternatives.
    numbers: Mapping[str, Any]
    warmup_type: str = "linear"
    decay_type: str = "cosine"

    def having(self, **numbers: Any) -> Self:
        return replace(self, numbers={**self.numbers, **numbers})

    @property
    def is_plain(self) -> bool:
        """Whether every number looks typed rather than fitted."""
        peak = self.numbers["peak"]
        lows = [self.numbers[name] for name in ("min_lr", "warmup_min_lr") if name in self.numbers]
        plain_lows = all(is_round(low) or (peak > 0 and is_round(low / peak)) for low in lows)
        return is_round(peak) and is_round(self.numbers.get("power", 1)) and plain_lows

    def rates(self, updates: Floats, warming: Mask | None = None) -> Floats:
        """The rate after so many applied updates. `warming` overrules which of them belong to the warm-up.

        Both phases are computed throughout, so silence numpy's warnings.
        """
        warmup = self.numbers["warmup_steps"]
        if self.shape in DEEPSPEED:
            updates = updates - 1
        rates = self._after_warmup(updates)
        warming = updates < warmup if warming is None else warming
        return np.where(warming, self._during_warmup(updates), rates) if warming.any() else rates

    def as_evidence(self) -> dict[str, Any]:
        numbers = {name: int(value) if name in STEPS else float(value) for name, value in self.numbers.items()}
        decay = {"decay_type": self.decay_type} if self.shape is Shape.STABLE_DECAY else {}
        return {"shape": self.shape.value, **numbers, "warmup_type": self.warmup_type, **decay}

    @classmethod
    def from_evidence(cls, evidence: Mapping[str, Any]) -> Self:
        numbers = {name: float(evidence[name]) for name in RATES + STEPS + FACTORS if name in evidence}
        return cls(Shape(evidence["shape"]), numbers, evidence["warmup_type"], evidence.get("decay_type", "cosine"))

    def _during_warmup(self, updates: Floats) -> Floats:
        numbers = self.numbers
        warmup = np.maximum(numbers["warmup_steps"], 1)
        start = numbers.get("warmup_min_lr", 0)
        if self.shape in (Shape.STABLE_DECAY, Shape.DEEPSPEED_LINEAR):
            start = numbers.get("min_lr", 0)
        if self.warmup_type == "log":
            share = np.log1p(np.maximum(updates, 0)) / np.log(np.maximum(warmup, 2))
        elif self.shape is not Shape.COSINE_WARMUP_MIN_LR:
            share = _RISES[self.warmup_type](updates / warmup)
        elif "warmup_min_lr" in numbers:
            share = updates / np.maximum(warmup - 1, 1)
        else:
            share = (updates + 1) / warmup
        rates: Floats = start + (numbers["peak"] - start) * share
        # DeepSpeed reports 0 until its scheduler has stepped.
        return np.where(updates <= -1, 0, rates) if self.shape in DEEPSPEED else rates

    def _after_warmup(self, updates: Floats) -> Floats:
        floor = self.numbers.get("min_lr", 0)
        rates: Floats = floor + (self.numbers["peak"] - floor) * self._remaining(updates)
        return rates

    def _remaining(self, updates: Floats) -> Any:
        """The share of the way from the floor to the peak."""
        shape, numbers = self.shape, self.numbers
        warmup, cycles = numbers["warmup_steps"], numbers.get("num_cycles", 0.5)
        if shape in FLAT:
            return np.ones_like(updates)
        if shape is Shape.INVERSE_SQRT:
            timescale = numbers.get("timescale", np.where(warmup > 0, warmup, TIMESCALE_WITHOUT_WARMUP))
            return np.sqrt(timescale / (updates + timescale - warmup))
        if shape is Shape.STABLE_DECAY:
            start, end = numbers["decay_start"], numbers["decay_end"]
            progress = np.maximum(updates - start, 0) / np.maximum(end - start, 1)
            if self.decay_type == "cosine":
                return np.where(progress < 1, _half_cosine(2 * cycles * progress), 0)
            return np.maximum(1 - (progress if self.decay_type == "linear" else np.sqrt(progress)), 0)
        ahead = shape in (Shape.COSINE_WARMUP_MIN_LR, Shape.DEEPSPEED_COSINE)
        progress = (updates - (warmup - ahead)) / np.maximum(numbers["total_steps"] - warmup, 1)
        if shape in (Shape.LINEAR, Shape.DEEPSPEED_LINEAR):
            # Not 1 - progress: a warm-up that fills the run ends at 0.
            return np.maximum(numbers["total_steps"] - updates, 0) / np.maximum(numbers["total_steps"] - warmup, 1)
        if shape is Shape.POLYNOMIAL:
            return np.maximum(1 - progress, 0) ** numbers["power"]
        if shape is Shape.RESTARTS:
            return np.where(progress < 1, _half_cosine(cycles * progress % 1), 0)
        return _half_cosine(2 * cycles * progress)


def is_round(value: float, digits: int = 3) -> bool:
    return abs(float(f"{value:.{digits - 1}e}") - value) <= 1e-12 * value


def _half_cosine(progress: Floats) -> Floats:
    return 0.5 + 0.5 * np.cos(np.pi * progress)


_RISES: dict[str, Callable[[Floats], Floats]] = {
    "linear": lambda progress: progress,
    "cosine": lambda progress: 1 - _half_cosine(progress),
    "1-sqrt": lambda progress: 1 - np.sqrt(np.maximum(1 - progress, 0)),
}
