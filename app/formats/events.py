"""TensorBoard event files, without TensorFlow."""

import json
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from pydantic_core import from_json

from ..domain.errors import BadInputError, UnknownFormatError
from ..domain.history import Log, LogKind
from ..domain.limits import MAX_STEP, Limits
from ..domain.metrics import AXES, is_evaluation
from ..domain.series import Points
from . import arguments, configs
from .entries import KeyNumbers, read_entries
from .event_records import event_class, framed, records_in
from .metric_names import trainer_names
from .secrets import drop_secrets, may_hold_a_secret
from .text import check_nesting

# TensorFlow's numbers for float, double, int32, int64 and half.
_PACKED = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}
_TRAINERS_PREFIXES = {"train": "", "eval": "eval_", "test": "test_"}
_SETTINGS = {b"args/text_summary": arguments.read_arguments, b"model_config/text_summary": configs.read_model_config}


class _Scalar(NamedTuple):
    tag: str
    step: int
    value: float
    wall_time: float


def read(data: bytes, limits: Limits, *, is_validation: bool) -> tuple[Log, bytes]:
    """Also returns the file without its secrets. Keras tells validation from training only by the file's folder."""
    scalars: list[_Scalar] = []
    config: dict[str, Any] = {}
    tags, replacements, parse = KeyNumbers(limits.metrics), {}, event_class().FromString
    for number, record in enumerate(records_in(data)):
        try:
            event = parse(record)
        except DecodeError:
            raise BadInputError(f"is not a TensorBoard event file from record {number + 1} on; copy it again") from None
        found = [(value.tag.decode(errors="replace"), _number(value)) for value in event.summary.values]
        for tag, value in found:
            if value is not None and tags[tag] is not None:
                scalars.append(_Scalar(tag, event.step, value, event.wall_time))
        if any(value is None for _, value in found) and (clean := _read_texts(event, record, config, limits)) != record:
            replacements[number] = clean
    if replacements:
        kept = (replacements.get(number, record) for number, record in enumerate(records_in(data)))
        data = b"".join(framed(record) for record in kept if record)

    sections = {scalar.tag.partition("/")[0] for scalar in scalars}
    is_trainers = bool(config) or ("train/epoch" in tags and sections <= _TRAINERS_PREFIXES.keys())
    if is_trainers:
        names = {tag: _trainers_own_name(tag) for tag in tags}
    else:
        # The first is a placeholder of Lightning, and the others are copies that Keras counts in another unit.
        names = trainer_names(tag for tag in tags if tag != "hp_metric" and not tag.endswith("_vs_iterations"))
        names = {
            tag: f"eval_{name}" if is_validation and not is_evaluation(name) else name for tag, name in names.items()
        }
    named = [one._replace(tag=names[one.tag]) for one in scalars if one.tag in names and one.step >= 0]
    if not named:
        raise UnknownFormatError("is a TensorBoard event file with no scalars yet; send it again once it has some")
    entries, times = zip(*_entries(named), strict=True)
    history = read_entries(list(entries), limits)
    clock = np.array(times)
    max_steps = config.get("max_steps")
    log = Log(
        LogKind.SESSIONS,
        # The times make two sessions with the same values two files.
        replace(history, other_values=clock.view(np.int64)),
        Points(history.steps, clock),
        max_steps if type(max_steps) is int and 0 < max_steps <= MAX_STEP else None,
        config,
        # Each value of an entry is a record of its own.
        may_be_cut=len(history) > 1,
        is_below_output_folder=is_trainers,
    )
    return log, data


def _number(value: Any) -> float | None:
    """Old writers use a field of its own, and newer ones a tensor of one element."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    listed = tensor.floats or tensor.doubles or tensor.integers or tensor.longs
    if len(listed) == 1:
        return float(listed[0])
    layout = _PACKED.get(tensor.dtype)
    return (
        float(struct.unpack(layout, tensor.content)[0])
        if layout and len(tensor.content) == struct.calcsize(layout)
        else None
    )


def _read_texts(event: Any, record: bytes, config: dict[str, Any], limits: Limits) -> bytes:
    """Adds the Trainer's settings to `config`. Returns the record without secrets, or nothing if only that is safe."""
    values = event.summary.values
    document = None
    if len(values) == 1 and len(values[0].tensor.strings) == 1:
        with suppress(ValueError):
            document = from_json(values[0].tensor.strings[0])
    if not isinstance(document, dict):
        return b"" if may_hold_a_secret(record) else record
    check_nesting(document.values(), 1, limits.nesting)
    if drop_secrets(document):
        values[0].tensor.strings[0] = json.dumps(document, indent=2).encode()
        record = event.SerializeToString()
    if reader := _SETTINGS.get(values[0].tag):
        config |= reader(document, limits).values
    return record


def _trainers_own_name(tag: str) -> str:
    section, _, name = tag.partition("/")
    return _TRAINERS_PREFIXES[section] + name if name and section in _TRAINERS_PREFIXES else tag


def _entries(scalars: list[_Scalar]) -> Iterator[tuple[dict[str, float], float]]:
    """Puts the values of each log call together again, with its time."""
    entry: dict[str, float] = {}
    first, kind = scalars[0], None
    evaluates = {tag: is_evaluation(tag) for tag in {scalar.tag for scalar in scalars} if tag not in AXES}
    for index, scalar in enumerate(scalars):
        following = scalars[index + 1].tag if index + 1 < len(scalars) else None
        opens_summary = (scalar.tag, following) == ("train_runtime", "train_samples_per_second")
        own_kind = evaluates.get(scalar.tag, kind)
        if entry and (
            scalar.step != first.step or scalar.tag in entry or opens_summary or kind not in (None, own_kind)
        ):
            yield entry | {"step": first.step}, _time_of(first)
            entry, first, own_kind = {}, scalar, evaluates.get(scalar.tag)
        entry[scalar.tag], kind = scalar.value, own_kind
    yield entry | {"step": first.step}, _time_of(first)


def _time_of(scalar: _Scalar) -> float:
    return scalar.wall_time if math.isfinite(scalar.wall_time) and abs(scalar.wall_time) < 1e15 else 0.0
