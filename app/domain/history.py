"""What a trainer logged, and what its state file says about the run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from .series import Ints, Mask, Series


class Status(StrEnum):
    FINISHED = "finished"
    STOPPED_EARLY = "stopped_early"
    PARTIAL = "partial"


@dataclass(frozen=True, eq=False)
class History:
    """Log entries as columns, in the order of logging."""

    steps: Ints
    series: Mapping[str, Series]
    # Per entry, a checksum of the values that are no points (strings, lists), so that they count in comparisons.
    other_values: Ints

    def __len__(self) -> int:
        return len(self.steps)

    def entries_with(self, names: Iterable[str]) -> Mask:
        """Which entries hold at least one of these metrics."""
        found = np.zeros(len(self), np.bool_)
        for name in names:
            if name in self.series:
                found[self.series[name].positions] = True
        return found


@dataclass(frozen=True, eq=False)
class TrainerState:
    history: History
    step: int
    max_steps: int | None
    epoch: float | None
    arguments: Mapping[str, Any]
    should_stop: bool
    best_metric: float | None
    best_checkpoint: str | None
