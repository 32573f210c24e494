"""Whether two histories that agree are one run. Separate runs with one seed can agree for thousands of steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..domain.history import History

# The trainers' own clocks. Other timings may be coarse enough to agree by chance.
_CLOCK_KEYS = ("_runtime", "_per_second")


@dataclass(frozen=True)
class Provenance:
    """What is known about where a history came from. None is unknown, and differs from nothing."""

    given_name: str | None
    origin: str | None
    folder: str | None
    arguments: Mapping[str, Any]


def proof_length(history: History) -> int | None:
    """The shortest beginning that holds a clock reading. Sharing that much proves a common past."""
    firsts = []
    for name, series in history.series.items():
        if name.endswith(_CLOCK_KEYS):
            firsts += series.positions[np.isfinite(series.values) & (series.values > 0)][:1].tolist()
    return min(firsts) + 1 if firsts else None


def may_be_one_run(first: Provenance, second: Provenance, *, proven: bool) -> bool:
    if _differ(first.given_name, second.given_name):
        return False
    return proven or not (
        _differ(first.origin, second.origin)
        or _differ(first.folder, second.folder)
        or any(_differ(value, second.arguments.get(name)) for name, value in first.arguments.items())
    )


def _differ(first: Any, second: Any) -> bool:
    # `repr` lets NaN equal NaN.
    return first is not None and second is not None and first != second and repr(first) != repr(second)
