"""From a list of log entries to columns.

All keys and values are laid end to end and sorted by key, so the cost per value is a few passes in C, however the
entries' shapes vary. Only the entries that hold something other than numbers are first walked in Python.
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
_NUMBER_TYPES = frozenset({int, float})

_Column = tuple[Ints, Floats]


class KeyNumbers(dict[str, int]):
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
    plain = entries
    if not _NUMBER_TYPES.issuperset(map(type, _all_values(entries))):
        plain = list(entries)
        is_plain = np.fromiter(map(_NUMBER_TYPES.issuperset, map(_value_types, entries)), np.bool_, len(entries))
        for position in np.flatnonzero(~is_plain).tolist():
            plain[position], other_values[position] = _flatten(entries[position], position, limits)
    columns = _columns(plain, limits)
    steps = _steps(entries, columns)
    series = {
        name: Series(steps[positions], values, positions)
        for name, (positions, values) in columns.items()
        if name not in _STEP_KEYS
    }
    return History(steps, series, other_values)


def _all_values(entries: list[dict[str, Any]]) -> Iterator[Any]:
    return chain.from_iterable(map(dict.values, entries))


def _value_types(entry: dict[str, Any]) -> Iterator[type]:
    return map(type, entry.values())


def _columns(entries: list[dict[str, Any]], limits: Limits) -> dict[str, _Column]:
    sizes = np.fromiter(map(len, entries), np.int64, len(entries))
    try:
        values = np.fromiter(_all_values(entries), np.float64, sizes.sum())
    except OverflowError:
        values = np.fromiter(map(as_float, _all_values(entries)), np.float64, sizes.sum())
    numbers = KeyNumbers(limits.metrics)
    # The narrowest type makes the stable sort a radix sort.
    key_type = np.min_scalar_type(limits.metrics + len(_STEP_KEYS))
    keys = np.fromiter(map(numbers.__getitem__, chain.from_iterable(entries)), key_type, len(values))
    positions = np.repeat(np.arange(len(entries)), sizes)
    ends = np.cumsum(np.bincount(keys, minlength=len(numbers)))
    groups = np.split(np.argsort(keys, kind="stable"), ends[:-1])
    return {name: (positions[group], values[group]) for name, group in zip(numbers, groups, strict=True)}


def _flatten(entry: dict[str, Any], position: int, limits: Limits) -> tuple[dict[str, float], int]:
    """The entry's numbers, nested ones included, and a checksum of its strings and lists."""
    check_nesting(entry.values(), _ENTRY_LEVEL, limits.nesting)
    numbers, checksum = {}, 0
    for name, value in _leaves(entry):
        if (number := as_float(value)) is None:
            checksum += 0 if value is None else zlib.crc32(json.dumps([name, value], sort_keys=True).encode())
        elif name in numbers:
            raise BadInputError(f"has two values named {name!r} in {_place(position)}; rename one of them")
        else:
            numbers[name] = number
    return numbers, checksum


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
