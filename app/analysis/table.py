"""Lines several curves up by step."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..domain.series import NO_POINTS, Ints, Points

Row = tuple[int, list[float | None]]

_CELLS_AT_ONCE = 200_000


def rows_by_step(curves: Sequence[Points]) -> Iterator[Row]:
    """A step that a curve repeats takes further rows. A cell with no point is None."""
    steps = np.unique(np.concatenate([NO_POINTS.steps, *(curve.steps for curve in curves)]))
    heights = np.zeros(len(steps), np.int64)
    for curve in curves:
        np.maximum.at(heights, np.searchsorted(steps, curve.steps), _repeat_numbers(curve.steps) + 1)
    row_steps = np.repeat(steps, heights)
    rows_of = [np.searchsorted(row_steps, curve.steps) + _repeat_numbers(curve.steps) for curve in curves]
    batch = max(_CELLS_AT_ONCE // max(len(curves), 1), 1)
    for first in range(0, len(row_steps), batch):
        batch_steps = row_steps[first : first + batch]
        cells = np.full((len(batch_steps), len(curves)), None)
        for column, (curve, rows) in enumerate(zip(curves, rows_of, strict=True)):
            low, high = np.searchsorted(rows, [first, first + batch])
            cells[rows[low:high] - first, column] = curve.values[low:high]
        yield from zip(batch_steps.tolist(), cells.tolist(), strict=True)


def _repeat_numbers(steps: Ints) -> Ints:
    """0 for a step's first point, 1 for its second, and so on."""
    return np.arange(len(steps)) - np.searchsorted(steps, steps)
