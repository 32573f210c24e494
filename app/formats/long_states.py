"""Reads a long trainer state a slice at a time.

A million entries as Python objects take several times the file's size, and parsing them in one call would stop every
other thread for seconds.
"""

import math
import re
import struct
from functools import lru_cache
from itertools import starmap
from typing import Any

import msgspec
from pydantic_core import from_json

from ..domain.history import History
from ..domain.limits import Limits
from .entries import Columns

_SLICE_BYTES = 2**17
_OPENING = re.compile(rb'"log_history"\s*:\s*\[')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,(?=\s*\{)")
# Such a place can also be within an entry, in a list or a string.
_TRIES = 20
# Each entry costs a value for each name, whether it has one or not.
_MOST_NAMES = 48


def read_in_slices(data: bytes, limits: Limits) -> tuple[dict[str, Any], History] | None:
    """The document, and the history that was in it. None for anything but plain JSON, which is then read whole.

    A slice that parses as a list ends where an entry does, so no cut has to be trusted.
    """
    opening = _OPENING.search(data, 0, _SLICE_BYTES) if len(data) > _SLICE_BYTES else None
    # Only the document's own key is closed by just these two brackets.
    if opening is None or "log_history" not in (_parsed(data[: opening.end()], b"]}") or ()):
        return None
    columns, start = Columns(limits), opening.end()
    while end := _add_slice(columns, memoryview(data), start):
        start = end
    # The marker goes missing if a later key of the same name replaces the list.
    document = _parsed(data[: opening.end()], b"null,", data[start:])
    if not (document and isinstance(entries := document["log_history"], list) and entries[:1] == [None]):
        return None
    columns.add(entries[1:])
    return document | {"log_history": None}, columns.history()


def _add_slice(columns: Columns, data: memoryview, start: int) -> int | None:
    """Returns where the next one starts."""
    end = start + _SLICE_BYTES
    for _ in range(_TRIES):
        if (cut := _BETWEEN_OBJECTS.search(data, end)) is None:
            break
        text, end = b"".join((b"[", data[start : cut.start() + 1], b"]")), cut.end()
        if (numbers := _known_numbers(text, columns.names)) and columns.add_table(numbers):
            return end
        if entries := _parsed(text):
            columns.add(entries)
            return end
    return None


def _known_numbers(text: bytes, names: tuple[str, ...]) -> bytes | None:
    """Twice as fast as making dicts, for a slice of nothing but finite numbers under names that were seen before."""
    if len(names) > _MOST_NAMES:
        return None
    try:
        rows = map(msgspec.structs.astuple, _decoder(names).decode(text))
        return b"".join(starmap(struct.Struct(f"{len(names)}d").pack, rows))
    except (ValueError, msgspec.MsgspecError):
        return None


@lru_cache(maxsize=16)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = {f"field_{number}": name for number, name in enumerate(names)}
    specification = [(field, float, math.nan) for field in fields]
    entry = msgspec.defstruct("Entry", specification, rename=fields, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(list[entry])  # type: ignore[valid-type]


def _parsed(*parts: bytes | memoryview) -> Any:
    try:
        return from_json(b"".join(parts), cache_strings="keys")
    except ValueError:
        return None
