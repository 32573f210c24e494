"""Lines several curves up by step."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...domain.series import NO_POINTS, Ints, Points

Row = tuple[int, list[Any]]

_CELLS_AT_ONCE = 200_000


def rows_by_step(curves: Sequence[Points], cell: Callable[[float], Any] = float, empty: Any = None) -> Iterator[Row]:
    """Yields each step with a cell for each curve. A step that a curve repeats takes further rows."""
    steps = np.unique(np.concatenate([NO_POINTS.steps, *(curve.steps for curve in curves)]))
    heights = np.zeros(len(steps), np.int64)
    for curve in curves:
        np.maximum.at(heights, np.searchsorted(steps, curve.steps), _repeat_numbers(curve.steps) + 1)
    row_steps = np.repeat(steps, heights)
    if not len(row_steps):
        return
    rows = np.concatenate([np.searchsorted(row_steps, curve.steps) + _repeat_numbers(curve.steps) for curve in curves])
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    columns = np.repeat(np.arange(len(curves)), list(map(len, curves)))[order]
    values = np.concatenate([curve.values for curve in curves])[order]
    batch = max(_CELLS_AT_ONCE // len(curves), 1)
    for first in range(0, len(row_steps), batch):
        batch_steps = row_steps[first : first + batch]
        low, high = np.searchsorted(rows, [first, first + batch])
        cells = np.full((len(batch_steps), len(curves)), empty, object)
        cells[rows[low:high] - first, columns[low:high]] = list(map(cell, values[low:high].tolist()))
        yield from zip(batch_steps.tolist(), cells.tolist(), strict=True)


def _repeat_numbers(steps: Ints) -> Ints:
    """0 for a step's first point, 1 for its second, and so on."""
    return np.arange(len(steps)) - np.searchsorted(steps, steps)
