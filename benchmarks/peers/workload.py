"""The files that every contender is given, and what they hold."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..states import log_history, state_of

COMPARED = 10
AT_ONCE = 8
SPIKE = 50.0
# The epoch is left out, since a tracker may take it for an axis.
_METRICS = ("loss", "grad_norm", "learning_rate", "eval_loss", "eval_cer")


@dataclass(frozen=True)
class Sizes:
    """The steps of each kind of run, and how often slow work is repeated."""

    small: int
    large: int
    huge: int
    repeats: int


FULL = Sizes(10_000, 100_000, 1_000_000, repeats=3)
QUICK = Sizes(1_000, 5_000, 20_000, repeats=1)


@dataclass(frozen=True)
class File:
    path: Path
    steps: int
    # Every value but `step`.
    points: int
    spike_step: int
    # Indexed by step, with NaN where nothing was logged.
    curves: dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Workload:
    sizes: Sizes
    scratch: Path
    small: list[File]
    large: list[File]
    huge: list[File]


def generate(sizes: Sizes, folder: Path) -> Workload:
    """No two files share a seed, or a tracker could take one for a copy of another."""
    wanted = [(sizes.huge, AT_ONCE), (sizes.large, 2 * sizes.repeats - 1), (sizes.small, COMPARED)]
    # Each worker needs about 1 GB for a million steps.
    with ProcessPoolExecutor(2) as pool:
        huge, large, small = [
            list(pool.map(partial(_write, folder, steps), range(steps, steps + count))) for steps, count in wanted
        ]
    return Workload(sizes, folder, small, large, huge)


def _write(folder: Path, steps: int, seed: int) -> File:
    history = log_history(steps, seed)
    # Not a round step, which even sampling would hit by luck.
    spike_step = steps * 5 // 8 + 12
    next(entry for entry in history if entry["step"] == spike_step)["loss"] = SPIKE
    path = folder / f"run-{seed}" / "trainer_state.json"
    path.parent.mkdir()
    path.write_bytes(state_of(history))
    curves = {metric: np.full(steps + 1, np.nan) for metric in _METRICS}
    for metric, curve in curves.items():
        entries = [entry for entry in history if metric in entry]
        curve[[int(entry["step"]) for entry in entries]] = [entry[metric] for entry in entries]
    return File(path, steps, sum(len(entry) - 1 for entry in history), spike_step, curves)
