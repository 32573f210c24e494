"""The table of formats. A file's content picks its reader, never its name."""

import hashlib
import json
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..domain.checkpoints import Manifest
from ..domain.errors import TrainboardError, UnknownFormatError
from ..domain.history import TrainerState
from ..domain.limits import Limits
from . import manifest, trainer_state
from .text import ACCEPTED, parse_document


@dataclass(frozen=True)
class Reader:
    format: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any], Limits], TrainerState | Manifest]


READERS = (
    Reader("trainer_state", trainer_state.recognises, trainer_state.read),
    Reader("manifest", manifest.recognises, manifest.read),
)


@dataclass(frozen=True)
class Reading:
    format: str
    content: TrainerState | Manifest
    # Identifies a file that has no history to be known by, however it was indented, encoded or wrapped.
    digest: str | None


def read_file(name: str, data: bytes, limits: Limits) -> Reading:
    """Every error it raises names the file."""
    try:
        return _read(parse_document(data, limits.nesting), limits)
    except TrainboardError as error:
        raise type(error)(f"{name} {error}.") from None


def _read(document: Any, limits: Limits) -> Reading:
    if not isinstance(document, dict):
        raise UnknownFormatError(f'is a JSON list, not an object with "log_history" or "checkpoints"; {ACCEPTED}')
    for reader in READERS:
        if reader.recognises(document):
            content = reader.read(document, limits)
            has_history = isinstance(content, TrainerState) and len(content.history) > 0
            return Reading(reader.format, content, None if has_history else _digest(document))
    raise UnknownFormatError(
        f'is JSON with no "log_history" and no list of "checkpoints" (its keys: {reprlib.repr(list(document))}); '
        f"{ACCEPTED}"
    )


def _digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
