"""One 64-bit number per entry, which stands for the history up to and including that entry.

Two histories with one fingerprint at a position have the same entries up to there. Fingerprints are stored, so a
change to this arithmetic needs a migration.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from ..domain.history import History
from ..domain.series import Ints

_Words = NDArray[np.uint64]


def fingerprints_of(history: History, start: int = 0, previous: int = 0) -> Ints:
    """The entries can follow `start` others, of which `previous` is the last fingerprint."""
    entries = _scramble(_scramble(history.steps.astype(np.uint64)) + history.other_values.astype(np.uint64))
    for name, series in history.series.items():
        # Every NaN is one NaN, and adding 0.0 turns -0.0 into 0.0.
        values = np.where(np.isnan(series.values), np.nan, series.values + 0.0)
        salt = np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little"))
        # A sum, so that the order of keys plays no part.
        entries[series.positions] += _scramble(_scramble(values.view(np.uint64)) ^ salt)
    placed = _scramble(entries + _scramble(np.arange(start, start + len(history), dtype=np.uint64)))
    return np.cumsum(placed, dtype=np.uint64).view(np.int64) + np.int64(previous)


def shared_length(first: Ints, second: Ints) -> int:
    """How many leading entries agree."""
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def begins_with(history: Ints, beginning: Ints) -> bool:
    """An empty history is the beginning of nothing."""
    return 0 < len(beginning) <= len(history) and bool(history[len(beginning) - 1] == beginning[-1])


def _scramble(words: _Words) -> _Words:
    """SplitMix64's output function: one to one, and each input bit moves half the output bits."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words
