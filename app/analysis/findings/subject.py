"""All that a rule may look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...domain.checkpoints import Ledger
from ...domain.findings import Finding, Unchecked
from ...domain.metrics import Statistics
from ...domain.series import Points
from ..trainers_pick import TrainersPick

# Empty if the check ran and found nothing, or does not apply to this kind of run.
Verdicts = Sequence[Finding | Unchecked]


@dataclass(frozen=True, eq=False)
class Subject:
    # In order of step. Each may be loaded only when it is asked for, so look for names in `metrics`.
    curves: Mapping[str, Points]
    metrics: Mapping[str, Statistics]
    main_curve: str | None
    main_evaluation: str | None
    step: int
    max_steps: int | None
    summary: Mapping[str, float] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    # The steps after which the run is known to have been resumed or forked.
    joins: Sequence[int] = ()
    ledger: Ledger = field(default_factory=Ledger)
    # The steps whose checkpoints are known to exist.
    existing: Sequence[int] = ()
    trainers_pick: TrainersPick = field(default_factory=TrainersPick)

    @property
    def has_ended(self) -> bool:
        """By its last step, or early with the Trainer's closing summary."""
        return "train_runtime" in self.summary or (self.max_steps is not None and self.step >= self.max_steps)

    def around(self, first: int, last: int) -> tuple[int, int]:
        """A span to zoom to, with a tenth of the run on each side."""
        margin = max(self.step // 10, 1)
        return max(first - margin, 0), last + margin
