"""Checks on single JSON values, shared by the readers."""

import math
import reprlib
from typing import Any

from ..domain.errors import BadInputError
from ..domain.limits import MAX_STEP


def as_float(value: Any) -> float | None:
    """None for anything but a number. An integer too large for a float is infinite, as `1e999` is."""
    if type(value) not in (int, float):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def whole_number(value: Any, what: str, highest: int = MAX_STEP) -> int:
    if type(value) not in (int, float) or not 0 <= value <= highest or value != int(value):
        raise BadInputError(f"has {reprlib.repr(value)} as {what}, which must be a whole number from 0 to {highest}")
    return int(value)
