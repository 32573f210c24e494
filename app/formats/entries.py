"""From a list of log entries to columns.

All keys and values are laid end to end and sorted by key, so the cost per value is a few passes in C, however the
entries' shapes vary. Only the entries that hold something other than numbers are first walked in Python.
"""

import json
import reprlib
import struct
import zlib
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.errors import BadInputError, LimitError
from ..domain.history import History
from ..domain.limits import MAX_KEY_LENGTH, MAX_STEP, Limits
from ..domain.series import Floats, Ints, Mask, Series
from .fields import as_float, whole_number
from .text import check_nesting

# In rising priority. PaddleNLP writes `global_step`, mostly beside `step`.
_STEP_KEYS = ("global_step", "step")
_ENTRY_LEVEL = 3
_NUMBER_TYPES = frozenset({int, float})
_ENTRIES_AT_ONCE = 1000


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


class Columns:
    """Takes the entries a part at a time, and keeps nothing of them but numbers."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._numbers = limits, KeyNumbers(limits.metrics)
        # The narrowest type makes the stable sort a radix sort.
        self._key_type = np.dtype("H" if limits.metrics + len(_STEP_KEYS) < 2**16 else "I")
        self._parts: list[tuple[Ints, Ints, Ints, NDArray[Any], Floats]] = []
        self._count = 0

    def add(self, entries: list[Any]) -> None:
        if set(map(type, entries)) - {dict}:
            index = next(index for index, entry in enumerate(entries) if not isinstance(entry, dict))
            raise BadInputError(f"has {reprlib.repr(entries[index])} as {self._place(index)}, which must be an object")
        plain, other_values = entries, np.zeros(len(entries), np.int64)
        if (values := _only_numbers(entries)) is None:
            plain = list(entries)
            is_plain = np.fromiter(map(_NUMBER_TYPES.issuperset, map(_value_types, entries)), np.bool_, len(entries))
            for index in np.flatnonzero(~is_plain).tolist():
                plain[index], other_values[index] = _flatten(entries[index], self._place(index), self._limits)
            values = _only_numbers(plain)
        if values is None:
            values = np.fromiter(map(as_float, _all_values(plain)), np.float64)
        sizes = np.fromiter(map(len, plain), np.int64, len(plain))
        # With two more keys, it is a tuple also for no key or one.
        numbers = itemgetter(*_STEP_KEYS, *chain.from_iterable(plain))(self._numbers)
        keys = _packed(numbers, self._key_type)[len(_STEP_KEYS) :]
        indices = np.repeat(np.arange(len(entries)), sizes)
        steps = np.full(len(entries), np.nan)
        for key in _STEP_KEYS:
            has_it = np.flatnonzero(keys == self._numbers[key])
            steps[indices[has_it]] = values[has_it]
        if not (valid := _are_steps(steps)).all():
            index = int(np.argmin(valid))
            for key in (key for key in reversed(_STEP_KEYS) if key in entries[index]):
                whole_number(entries[index][key], f"the step of {self._place(index)}")
            raise BadInputError(f'has no "step" in {self._place(index)}; every entry needs one')
        self._keep(steps, other_values, indices, keys, values)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._numbers)

    def add_table(self, numbers: bytes) -> bool:
        """For each entry a float under each of `names`, or NaN for none. False, and nothing taken, on a bad step."""
        table = np.frombuffer(numbers).reshape(-1, len(self._numbers)).T
        steps, metrics = np.where(np.isnan(table[1]), table[0], table[1]), table[len(_STEP_KEYS) :].ravel()
        if not _are_steps(steps).all():
            return False
        given = np.flatnonzero(~np.isnan(metrics))
        keys = given // len(steps)
        indices, keys = given - keys * len(steps), (keys + len(_STEP_KEYS)).astype(self._key_type)
        self._keep(steps, np.zeros(len(steps), np.int64), indices, keys, metrics[given])
        return True

    def history(self) -> History:
        steps, other_values, positions, keys, values = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts.clear()
        order = np.argsort(keys, kind="stable")
        groups = np.split(order, np.searchsorted(keys[order], np.arange(1, len(self._numbers), dtype=keys.dtype)))
        series = {
            name: Series(steps[own := positions[group]], values[group], own)
            for name, group in zip(self._numbers, groups, strict=True)
            if name not in _STEP_KEYS
        }
        return History(steps, series, other_values)

    def _keep(self, steps: Floats, other_values: Ints, indices: Ints, keys: NDArray[Any], values: Floats) -> None:
        self._parts.append((steps.astype(np.int64), other_values, indices + self._count, keys, values))
        self._count += len(steps)

    def _place(self, index: int) -> str:
        return f"entry {self._count + index + 1} of log_history"


def read_entries(entries: list[Any], limits: Limits) -> History:
    columns = Columns(limits)
    for first in range(0, len(entries) or 1, _ENTRIES_AT_ONCE):
        columns.add(entries[first : first + _ENTRIES_AT_ONCE])
    return columns.history()


def _are_steps(steps: Floats) -> Mask:
    return (steps >= 0) & (steps <= MAX_STEP) & np.equal(steps, np.floor(steps))


def _all_values(entries: list[dict[str, Any]]) -> Iterator[Any]:
    return chain.from_iterable(map(dict.values, entries))


def _value_types(entry: dict[str, Any]) -> Iterator[type]:
    return map(type, entry.values())


def _only_numbers(entries: list[dict[str, Any]]) -> Floats | None:
    """All values, unless one is anything but a number that fits a float."""
    values = tuple(_all_values(entries))
    try:
        floats = _packed(values, np.dtype("d"))
    except (struct.error, OverflowError):
        return None
    suspects = np.flatnonzero((floats == 0) | (floats == 1)).tolist()
    return None if bool in map(type, map(values.__getitem__, suspects)) else floats


def _packed(values: tuple[Any, ...], kind: np.dtype[Any]) -> NDArray[Any]:
    """Faster than numpy's own conversion, which would also take text for a number."""
    return np.frombuffer(struct.Struct(f"{len(values)}{kind.char}").pack(*values), kind)


def _flatten(entry: dict[str, Any], place: str, limits: Limits) -> tuple[dict[str, float], int]:
    """The entry's numbers, nested ones included, and a checksum of its strings and lists."""
    check_nesting(entry.values(), _ENTRY_LEVEL, limits.nesting)
    numbers, checksum = {}, 0
    for name, value in _leaves(entry):
        if (number := as_float(value)) is None:
            checksum += 0 if value is None else zlib.crc32(json.dumps([name, value], sort_keys=True).encode())
        elif name in numbers:
            raise BadInputError(f"has two values named {name!r} in {place}; rename one of them")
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


def _check_name(name: str) -> None:
    if len(name) > MAX_KEY_LENGTH:
        raise LimitError(f"has a metric name over the limit of {MAX_KEY_LENGTH} characters: {reprlib.repr(name)}")
    if "\0" in name:
        raise BadInputError(f"has a NUL character in the metric name {name!r}; rename that metric")
