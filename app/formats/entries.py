"""From a list of log entries to columns.

All keys and values are laid end to end and sorted by key, so the cost per value is a few passes in C, however the
entries' shapes vary. Only a history that holds something other than numbers is first walked in Python.
"""

import json
import reprlib
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..domain.errors import BadInputError, LimitError
from ..domain.history import History
from ..domain.limits import MAX_KEY_LENGTH, MAX_STEP, Limits
from ..domain.series import Floats, Ints, Series
from .fields import as_float, whole_number
from .text import check_nesting

# In rising priority. PaddleNLP writes `global_step`, mostly beside `step`.
_STEP_KEYS = ("global_step", "step")
_ENTRY_LEVEL = 3

_Column = tuple[Ints, Floats]


class _KeyNumbers(dict[str, int]):
    """Numbers the keys as they first appear, and refuses one too many at once."""

    def __init__(self, max_metrics: int) -> None:
        super().__init__({key: number for number, key in enumerate(_STEP_KEYS)})
        self._max_metrics = max_metrics

    def __missing__(self, key: str) -> int:
        if len(self) - len(_STEP_KEYS) >= self._max_metrics:
            raise LimitError(f"has more than the limit of {self._max_metrics:,} metrics (TRAINBOARD_MAX_METRICS)")
        _check_name(key)
        self[key] = len(self)
        return self[key]


def read_entries(entries: list[Any], limits: Limits) -> History:
    if set(map(type, entries)) - {dict}:
        position = next(index for index, entry in enumerate(entries) if not isinstance(entry, dict))
        raise BadInputError(f"has {reprlib.repr(entries[position])} as {_place(position)}, which must be an object")
    other_values = np.zeros(len(entries), np.int64)
    try:
        columns = _columns(entries, limits)
    except (TypeError, OverflowError):
        columns = _columns(_numbers_only(entries, other_values, limits), limits)
    steps = _steps(entries, columns)
    series = {
        name: Series(steps[positions], values, positions)
        for name, (positions, values) in columns.items()
        if name not in _STEP_KEYS
    }
    return History(steps, series, other_values)


def _columns(entries: list[dict[str, Any]], limits: Limits) -> dict[str, _Column]:
    """Raises TypeError or OverflowError unless every value is a number that fits a float."""
    flat = list(chain.from_iterable(map(dict.values, entries)))
    if set(map(type, flat)) - {int, float}:
        raise TypeError
    values = np.fromiter(flat, np.float64, len(flat))
    del flat
    numbers = _KeyNumbers(limits.metrics)
    # The narrowest type makes the stable sort a radix sort.
    key_type = np.min_scalar_type(limits.metrics + len(_STEP_KEYS))
    keys = np.fromiter(map(numbers.__getitem__, chain.from_iterable(entries)), key_type, len(values))
    positions = np.repeat(np.arange(len(entries)), np.fromiter(map(len, entries), np.int64, len(entries)))
    ends = np.cumsum(np.bincount(keys, minlength=len(numbers)))
    groups = np.split(np.argsort(keys, kind="stable"), ends[:-1])
    return {name: (positions[group], values[group]) for name, group in zip(numbers, groups, strict=True)}


def _numbers_only(entries: list[dict[str, Any]], other_values: Ints, limits: Limits) -> list[dict[str, float]]:
    """Flattens nested objects, and leaves a checksum of strings and lists in `other_values`."""
    cleaned = []
    for position, entry in enumerate(entries):
        check_nesting(entry.values(), _ENTRY_LEVEL, limits.nesting)
        numbers = {}
        for name, value in _leaves(entry):
            if (number := as_float(value)) is None:
                if value is not None:
                    other_values[position] += zlib.crc32(json.dumps([name, value], sort_keys=True).encode())
            elif name in numbers:
                raise BadInputError(f"has two values named {name!r} in {_place(position)}; rename one of them")
            else:
                numbers[name] = number
        cleaned.append(numbers)
    return cleaned


def _leaves(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            _check_name(prefix + key)
            yield from _leaves(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def _steps(entries: list[dict[str, Any]], columns: dict[str, _Column]) -> Ints:
    steps = np.full(len(entries), np.nan)
    for key in _STEP_KEYS:
        positions, values = columns[key]
        steps[positions] = values
    valid = (steps >= 0) & (steps <= MAX_STEP) & (steps == np.floor(steps))
    if not valid.all():
        position = int(np.argmin(valid))
        for key in reversed(_STEP_KEYS):
            if key in entries[position]:
                whole_number(entries[position][key], f"the step of {_place(position)}")
        raise BadInputError(f'has no "step" in {_place(position)}; every entry needs one')
    return steps.astype(np.int64)


def _check_name(name: str) -> None:
    if len(name) > MAX_KEY_LENGTH:
        raise LimitError(f"has a metric name over the limit of {MAX_KEY_LENGTH} characters: {reprlib.repr(name)}")
    if "\0" in name:
        raise BadInputError(f"has a NUL character in the metric name {name!r}; rename that metric")


def _place(position: int) -> str:
    return f"entry {position + 1} of log_history"
