"""The table of formats. A file's content picks its reader, never its name."""

import hashlib
import json
import re
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from ..domain.attachments import Configuration, Results
from ..domain.checkpoints import Manifest
from ..domain.errors import BadInputError, UnknownFormatError, said_of
from ..domain.history import Log, TrainerState
from ..domain.limits import Limits
from . import arguments, configs, events, json_lines, manifest, tables, trainer_state
from .containers import is_workbook
from .event_records import is_event_file
from .long_states import read_in_slices
from .secrets import drop_secrets
from .text import ACCEPTED, Lines, check_nesting, decode, parse_json

Content = TrainerState | Log | Manifest | Configuration | Results


@dataclass(frozen=True)
class Reader:
    format: str
    recognises: Callable[[Any], bool]
    read: Callable[[Any, Limits], Content]


_IN_VALIDATION_FOLDER = re.compile(r"(^|/)(val|valid|validation|eval)/[^/]*$")
_LINES_WITH_SETTINGS = 20
ARGUMENTS = "training_arguments"
# The first that recognises a file reads it. These take one JSON object, and those below a list of them.
OBJECT_READERS = (
    Reader("trainer_state", trainer_state.recognises, trainer_state.read),
    Reader("manifest", manifest.recognises, manifest.read),
    Reader(ARGUMENTS, arguments.are_arguments, arguments.read_arguments),
    Reader("adapter_config", lambda document: "peft_type" in document, configs.read_model_config),
    Reader("model_config", configs.is_model_config, configs.read_model_config),
)
LINE_READERS = (
    Reader("llama_factory_log", json_lines.is_llama_factory, json_lines.read_llama_factory),
    Reader("log_history", json_lines.are_entries, json_lines.read_plain),
    Reader("swift_log", json_lines.is_swift, json_lines.read_swift),
    Reader("results", lambda lines: len(lines) == 1 and configs.is_results(lines[0]), configs.read_results),
)


@dataclass(frozen=True)
class Reading:
    format: str
    content: Content
    # Identifies a file that has no history to be known by, however it was indented, encoded or wrapped.
    digest: str | None = None
    # What to keep in place of the file, if it holds secrets. Empty to keep nothing.
    without_secrets: bytes | None = None


def read_file(name: str, data: bytes, limits: Limits) -> Reading:
    """Every error it raises names the file."""
    with said_of(name):
        reading = _read(name, data, limits)
        if isinstance(reading.content, Log) and not reading.content.history.series:
            raise UnknownFormatError("is a log with no values yet; send it again once it has some")
    return reading


def _read(name: str, data: bytes, limits: Limits) -> Reading:
    if is_event_file(data):
        log, clean = events.read(data, limits, is_validation=bool(_IN_VALIDATION_FOLDER.search(name)))
        return Reading("tensorboard", log, without_secrets=None if clean is data else clean)
    if arguments.is_pickled(data):
        return Reading(ARGUMENTS, arguments.read_pickled(data, limits), without_secrets=b"")
    if is_workbook(data):
        raise UnknownFormatError("is a spreadsheet's own file; save the sheet as CSV and send that")
    if data[5:9] == b"\0\0\0{":
        raise UnknownFormatError("holds weights, which Trainboard does not need; leave it out")
    # A file with a secret is written anew without it, which takes the whole document.
    if (sliced := read_in_slices(data, limits)) and not _drop_secrets([sliced[0]], limits):
        return Reading("trainer_state", trainer_state.state_of(*sliced))
    text = decode(data)
    if header := tables.find_header(text):
        with _perhaps_no_log():
            return Reading("csv", tables.read(text, header, limits))
    document = parse_json(text, limits.nesting)
    del text
    return _read_json(document, limits)


def _read_json(document: Any, limits: Limits) -> Reading:
    lines = document if isinstance(document, list) else [document]
    readers: list[tuple[Reader, Any]] = [(reader, document) for reader in OBJECT_READERS if isinstance(document, dict)]
    readers += [(reader, lines) for reader in LINE_READERS if lines and set(map(type, lines)) == {dict}]
    for reader, subject in readers:
        if reader.recognises(subject):
            had_secrets = _drop_secrets(lines, limits)
            with _perhaps_no_log() if reader.format == "log_history" else nullcontext():
                content = reader.read(subject, limits)
            has_history = isinstance(content, TrainerState | Log) and len(content.history) > 0
            digest = None if has_history else hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
            clean = b"" if reader.format == ARGUMENTS else _serialised(document) if had_secrets else None
            return Reading(reader.format, content, digest, clean)
    if isinstance(document, Lines):
        raise UnknownFormatError(
            f"holds more than one JSON document, and they are not log entries with a step; {ACCEPTED}"
        )
    if isinstance(document, list):
        raise UnknownFormatError(f"is a JSON list, but not of log entries with a step; {ACCEPTED}")
    if "checkpoints" in document or any("sha" in str(key) or key == "files" for key in document):
        raise UnknownFormatError('is a manifest of another shape; it must be {"checkpoints": [{"step": 100, ...}]}')
    raise UnknownFormatError(f"is JSON of no known kind (its keys: {reprlib.repr(list(document))}); {ACCEPTED}")


@contextmanager
def _perhaps_no_log() -> Iterator[None]:
    """Data sets and predictions have steps too, and a folder must not fail for them. A loose file still does."""
    try:
        yield
    except BadInputError as error:
        raise UnknownFormatError(str(error)) from None


def _drop_secrets(objects: list[dict[str, Any]], limits: Limits) -> bool:
    """A million log entries are too many to search, and only the first and the last would hold settings."""
    found = False
    for number, one in enumerate(objects):
        is_entry = "step" in one or "current_steps" in one or "loss" in one
        if is_entry and _LINES_WITH_SETTINGS <= number < len(objects) - _LINES_WITH_SETTINGS:
            continue
        history = one.get("log_history")
        check_nesting((value for value in one.values() if value is not history), 1, limits.nesting)
        if history is not None:
            one["log_history"] = None
        found |= drop_secrets(one)
        if history is not None:
            one["log_history"] = history
    return found


def _serialised(document: Any) -> bytes:
    parts = map(json.dumps, document) if isinstance(document, Lines) else [json.dumps(document, indent=2)]
    return "".join(f"{part}\n" for part in parts).encode()
