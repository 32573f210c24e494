"""A statement can hold only so many parameters."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_BATCH_SIZE = 1000


def batches(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    return (items[first : first + _BATCH_SIZE] for first in range(0, len(items), _BATCH_SIZE))
