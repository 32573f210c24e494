"""Descriptions of saved weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Weights:
    """A checkpoint, or with no step the final weights in the output folder's root."""

    step: int | None
    sha256: str | None
    # The manifest's object as it came, unknown keys included.
    record: dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    weights: Sequence[Weights]
