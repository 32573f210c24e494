"""The part of a schedule that a run has yet to reach."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...domain.limits import MAX_STEP
from ...domain.series import Points
from .schedule import Schedule


def rest_of_schedule(evidence: Mapping[str, Any], after_step: int, points: int = 200) -> Points | None:
    """The rates from `after_step` to the planned end, by the evidence of an `lr_schedule` finding."""
    end = evidence.get("max_steps")
    if end is None or not 0 <= after_step < end <= MAX_STEP:
        return None
    schedule = Schedule.from_evidence(evidence)
    lag = evidence["lag"]
    corners = [evidence[name] + lag for name in ("warmup_steps", "decay_start", "decay_end") if name in evidence]
    corners = [step for step in corners if after_step < step < end][: max(points - 2, 0)]
    steps = np.unique([*np.linspace(after_step, end, max(points - len(corners), 2)).round(), *corners])
    with np.errstate(all="ignore"):
        return Points(steps.astype(np.int64), schedule.rates(np.maximum(steps - lag, 0)))
