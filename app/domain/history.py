"""What a trainer logged, and what its state file says about the run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from .series import Ints, Mask, Points, Series


class Status(StrEnum):
    FINISHED = "finished"
    STOPPED_EARLY = "stopped_early"
    PARTIAL = "partial"
    RUNNING = "running"
    LOST = "lost"
    FAILED = "failed"

    @property
    def has_ended(self) -> bool:
        """In good order, that is."""
        return self in (Status.FINISHED, Status.STOPPED_EARLY)

    @property
    def is_live(self) -> bool:
        """Whether only a job can tell it, and no file."""
        return self in (Status.RUNNING, Status.LOST, Status.FAILED)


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


@dataclass(frozen=True)
class TrainersBest:
    """`best_metric` if it is finite, `best_model_checkpoint` and `best_global_step`, as they stood at a step."""

    value: float | None
    checkpoint: str | None
    step: int | None
    as_of: int


@dataclass(frozen=True, eq=False)
class TrainerState:
    history: History
    step: int
    max_steps: int | None
    epoch: float | None
    arguments: Mapping[str, Any]
    should_stop: bool
    best: TrainersBest


class LogKind(StrEnum):
    """How a log shows a resume."""

    # Lines go on after a resume, so training steps go back.
    APPENDED = "appended"
    # Each session starts a file of its own.
    SESSIONS = "sessions"
    # It does not.
    TABLE = "table"


@dataclass(frozen=True, eq=False)
class Log:
    """A history in another format than the state file, under the Trainer's names. It may be rounded or incomplete."""

    kind: LogKind
    history: History
    # Seconds by step, in the order of logging, counted from any one moment.
    clock: Points | None = None
    max_steps: int | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    best_checkpoint: str | None = None
    # Whether the file may end in the middle of its last entry.
    may_be_cut: bool = False
    # Whether the Trainer wrote it, and so put it in `runs/<date>/` under its output folder.
    is_below_output_folder: bool = False
