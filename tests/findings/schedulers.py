"""The schedulers in plain Python, sharing nothing with the code that recovers them."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from trainboard.analysis.curves.statistics import statistics_of
from trainboard.analysis.findings.subject import Subject
from trainboard.domain.series import Points

SHAPES = (
    "linear",
    "cosine",
    "cosine_with_restarts",
    "polynomial",
    "constant",
    "constant_with_warmup",
    "inverse_sqrt",
    "cosine_with_min_lr",
    "cosine_warmup_with_min_lr",
    "warmup_stable_decay",
    "WarmupLR",
    "WarmupDecayLR",
    "WarmupCosineLR",
)
ROUNDINGS = {
    "exact": lambda rate: rate,
    "float32": lambda rate: struct.unpack("f", struct.pack("f", rate))[0],
    "8 decimals": lambda rate: round(rate, 8),
    "4 digits": lambda rate: float(f"{rate:.3e}"),
}


def half_cosine(x):
    return (1 + math.cos(math.pi * x)) / 2


RISES = {"linear": lambda x: x, "cosine": lambda x: 1 - half_cosine(x), "1-sqrt": lambda x: 1 - math.sqrt(1 - x)}
FALLS = {"linear": lambda x: 1 - x, "cosine": half_cosine, "1-sqrt": lambda x: 1 - math.sqrt(x)}


@dataclass
class Scheduler:
    shape: str
    peak: float = 3e-4
    total: int = 1000
    warmup: int = 100
    cycles: float = 0.5
    power: float = 1
    floor: float = 0
    timescale: int | None = None
    start: float | None = None
    decay_steps: int = 0
    warmup_type: str = "linear"
    decay_type: str = "cosine"

    def rate(self, t):
        return self.peak * (self._deepspeed(t - 1) if self.shape.startswith("Warmup") else self._trainer(t))

    def _trainer(self, t):
        shape, warmup, floor = self.shape, self.warmup, self.floor
        progress = (t - warmup) / max(1, self.total - warmup)
        if shape == "constant":
            return 1
        if shape == "warmup_stable_decay":
            into_decay = max(0, t - self.total + self.decay_steps) / self.decay_steps
            share = RISES[self.warmup_type](t / warmup) if t < warmup else FALLS[self.decay_type](into_decay)
            return floor + (1 - floor) * share
        if shape == "cosine_warmup_with_min_lr":
            if t < warmup:
                return (t + 1) / warmup if self.start is None else self.start + (1 - self.start) * t / (warmup - 1)
            progress = (t + 1 - warmup) / (self.total - warmup)
        if t < warmup:
            return t / warmup
        if shape in ("linear", "polynomial"):
            return floor + (1 - floor) * (1 - progress) ** self.power
        if shape == "cosine_with_restarts":
            return half_cosine(self.cycles * progress % 1) if progress < 1 else 0
        if shape == "inverse_sqrt":
            timescale = self.timescale or warmup or 10_000
            return math.sqrt(timescale / (t + timescale - warmup))
        if shape == "constant_with_warmup":
            return 1
        return floor + (1 - floor) * half_cosine(2 * self.cycles * progress)

    def _deepspeed(self, i):
        if i < 0:
            return 0
        if i < self.warmup:
            share = math.log(i + 1) / math.log(self.warmup) if self.warmup_type == "log" else i / self.warmup
        elif self.shape == "WarmupCosineLR":
            return 1e-4 + (1 - 1e-4) * half_cosine((i - self.warmup + 1) / (self.total - self.warmup))
        else:
            share = 1 if self.shape == "WarmupLR" else (self.total - i) / (self.total - self.warmup)
        return self.floor + (1 - self.floor) * share

    def log(self, every=10, until=None, lag=1, skipped=(), rounding="exact"):
        steps = range(every, (until or self.total) + 1, every)
        updates = [max(0, step - lag - sum(skip <= step for skip in skipped)) for step in steps]
        return steps, [ROUNDINGS[rounding](self.rate(t)) for t in updates]


def random_scheduler(shape, random):
    """With options that set it apart from every simpler shape."""
    total = random.choice([random.randint(200, 2000), random.randint(2000, 30_000), 1000, 5000])
    warmup = random.randint(total // 20, total // 5)
    peak = random.choice([1, 2, 2.5, 3, 5, 7.3]) * 10.0 ** -random.randint(3, 5)
    scheduler = Scheduler(shape, float(f"{peak:.2e}"), total, warmup)
    if shape == "constant" or (shape in ("linear", "cosine", "polynomial") and random.random() < 0.3):
        scheduler.warmup = 0
    if shape == "cosine":
        scheduler.cycles = random.choice([0.5, 0.5, 0.5, 0.4, 1.5])
    elif shape == "cosine_with_restarts":
        scheduler.cycles = random.randint(2, 4)
    elif shape == "polynomial":
        scheduler.power, scheduler.floor = random.choice([0.5, 1, 2, 3]), random.choice([1e-7, 1e-6]) / scheduler.peak
    elif shape == "inverse_sqrt":
        scheduler.timescale = random.choice([None, None, 3 * total // 4])
    elif shape.endswith("min_lr"):
        scheduler.floor, scheduler.start = random.choice([0.05, 0.1, 0.25]), random.choice([None, None, 0.1])
    elif shape == "warmup_stable_decay":
        scheduler.decay_steps, scheduler.floor = random.randint(total // 3, total // 2), random.choice([0, 0.1])
        scheduler.warmup_type, scheduler.decay_type = random.choice(list(RISES)), random.choice(list(FALLS))
    elif shape.startswith("Warmup"):
        scheduler.warmup_type = random.choice(["log", "linear"])
        if shape != "WarmupCosineLR":
            scheduler.floor = 0.1 if scheduler.warmup_type == "linear" else random.choice([0, 0, 0.1])
    return scheduler


def subject_with(steps, rates, max_steps, name="learning_rate", **config):
    points = Points(np.array(steps, np.int64), np.array(rates, np.float64))
    return Subject(
        {name: points}, statistics_of({name: points}, {}), None, None, int(points.steps[-1]), max_steps, config=config
    )
