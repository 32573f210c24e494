"""The schedule that a run's training arguments ask for. It may not be the one that ran."""

import math
from collections.abc import Mapping
from typing import Any

from .schedule import DEEPSPEED, POLYNOMIAL_END, STABLE_DECAY_RAMPS, Schedule, Shape

_OPTION = "lr_scheduler_kwargs."
_TRAINER_SHAPES = [shape.value for shape in Shape if shape not in DEEPSPEED]
_WITHOUT_END = (Shape.CONSTANT, Shape.CONSTANT_WITH_WARMUP, Shape.INVERSE_SQRT, Shape.STABLE_DECAY)


def follows_a_metric(config: Mapping[str, Any]) -> bool:
    return config.get("lr_scheduler_type") in ("reduce_lr_on_plateau", "greedy")


def configured_schedule(config: Mapping[str, Any], max_steps: int | None) -> Schedule | None:
    given = {
        name.removeprefix(_OPTION): float(value)
        for name, value in config.items()
        if isinstance(value, int | float) and 0 <= value < 1e15
    }
    if config.get("lr_scheduler_type") not in _TRAINER_SHAPES or not given.get("learning_rate"):
        return None
    shape, peak = Shape(config["lr_scheduler_type"]), given["learning_rate"]
    total = max_steps or given.get("max_steps", 0)
    warmup = given.get("warmup_steps") or given.get("warmup_ratio", 0)
    if not given.get("warmup_steps", 0) >= 1:
        warmup *= total
    numbers = {"peak": peak, "warmup_steps": 0 if shape is Shape.CONSTANT else math.ceil(warmup)}
    if shape not in _WITHOUT_END:
        numbers["total_steps"] = total
    numbers |= _options(shape, given, numbers["warmup_steps"], total)
    if shape is not Shape.STABLE_DECAY:
        return Schedule(shape, numbers)
    ramps = config.get(f"{_OPTION}warmup_type", "linear"), config.get(f"{_OPTION}decay_type", "cosine")
    known = "num_decay_steps" in given and all(ramp in STABLE_DECAY_RAMPS for ramp in ramps)
    return Schedule(shape, numbers, *ramps) if known else None


def _options(shape: Shape, given: Mapping[str, float], warmup: float, total: float) -> dict[str, float]:
    peak = given["learning_rate"]
    cycles = {"num_cycles": given["num_cycles"]} if "num_cycles" in given else {}
    match shape:
        case Shape.COSINE:
            return cycles
        case Shape.RESTARTS:
            return {"num_cycles": 1} | cycles
        case Shape.POLYNOMIAL:
            return {"power": given.get("power", 1), "min_lr": given.get("lr_end", POLYNOMIAL_END)}
        case Shape.INVERSE_SQRT if "timescale" in given:
            return {"timescale": given["timescale"]}
        case Shape.COSINE_MIN_LR | Shape.COSINE_WARMUP_MIN_LR:
            starts_high = shape is Shape.COSINE_WARMUP_MIN_LR and "warmup_lr_rate" in given
            start = {"warmup_min_lr": peak * given["warmup_lr_rate"]} if starts_high else {}
            return {"min_lr": given.get("min_lr", peak * given.get("min_lr_rate", 0))} | cycles | start
        case Shape.STABLE_DECAY:
            decay = given.get("num_decay_steps", 0)
            end = warmup + given.get("num_stable_steps", total - warmup - decay) + decay
            return {
                "min_lr": peak * given.get("min_lr_ratio", 0),
                "decay_start": end - decay,
                "decay_end": end,
            } | cycles
    return {}
