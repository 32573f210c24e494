"""What a file can say about a run without holding any of its history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Configuration:
    """Flat, under the names that the run's `config` uses."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Results:
    """Final values, which belong in the summary."""

    values: Mapping[str, float]
