"""Columns of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Points:
    """Values of one metric, exactly as logged. Steps may repeat."""

    steps: Ints
    values: Floats

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, selection: slice | Ints | Mask) -> Self:
        return type(self)(**{name: column[selection] for name, column in vars(self).items()})

    def by_step(self) -> Self:
        """Sorts the points by step. Those of one step keep their order."""
        return self if (self.steps[1:] >= self.steps[:-1]).all() else self[np.argsort(self.steps, kind="stable")]

    def finite(self) -> "Points":
        """The points with a finite value, without any further column."""
        kept, points = np.isfinite(self.values), Points(self.steps, self.values)
        return points if kept.all() else points[kept]

    def last_of_each_step(self) -> Self:
        """Keeps one point for each step, the one that was logged last. The points must be in order of step."""
        is_last = self.steps[1:] != self.steps[:-1]
        return self if is_last.all() else self[np.append(is_last, True)]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})


@dataclass(frozen=True, eq=False)
class Series(Points):
    """Points that know which entry of the history logged them."""

    positions: Ints


@dataclass(frozen=True)
class Excerpt:
    """What a query returns of a curve: `points` stand for the `count` points in the requested range."""

    points: Points
    count: int


NO_POINTS = Points(np.empty(0, np.int64), np.empty(0, np.float64))
