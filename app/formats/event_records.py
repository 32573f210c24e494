"""The framing of a TensorBoard event file, and the few protobuf fields that are read from it."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google_crc32c import value as crc32c

from ..domain.errors import BadInputError

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
FRAME_BYTES = _HEADER.size + _FOOTER.size
_Field = descriptor_pb2.FieldDescriptorProto
# Number, name and type, as in TensorFlow's event.proto, summary.proto and tensor.proto. A list is a repeated field.
_MESSAGES: dict[str, list[tuple[int, str, Any]]] = {
    "Event": [(1, "wall_time", _Field.TYPE_DOUBLE), (2, "step", _Field.TYPE_INT64), (5, "summary", "Summary")],
    "Summary": [(1, "values", ["Value"])],
    "Value": [
        (1, "tag", _Field.TYPE_BYTES),
        (2, "simple_value", _Field.TYPE_FLOAT),
        (8, "tensor", "Tensor"),
        (9, "metadata", "Metadata"),
    ],
    "Metadata": [(1, "plugin", "Plugin")],
    "Plugin": [(1, "name", _Field.TYPE_BYTES), (2, "content", _Field.TYPE_BYTES)],
    # As in TensorBoard's plugin_data.proto. A map is a list of pairs.
    "Hyperparameters": [(3, "start", "SessionStart")],
    "SessionStart": [(1, "pairs", ["Pair"])],
    "Pair": [(1, "name", _Field.TYPE_BYTES), (2, "value", "Scalar")],
    "Scalar": [(2, "number", _Field.TYPE_DOUBLE), (3, "text", _Field.TYPE_BYTES), (4, "truth", _Field.TYPE_BOOL)],
    "Tensor": [
        (1, "dtype", _Field.TYPE_INT32),
        (4, "content", _Field.TYPE_BYTES),
        (5, "floats", [_Field.TYPE_FLOAT]),
        (6, "doubles", [_Field.TYPE_DOUBLE]),
        (7, "integers", [_Field.TYPE_INT32]),
        (8, "strings", [_Field.TYPE_BYTES]),
        (10, "longs", [_Field.TYPE_INT64]),
    ],
}


def is_event_file(data: bytes) -> bool:
    return len(data) >= _HEADER.size and _HEADER.unpack_from(data)[1] == _checksum(data[:8])


def records_in(data: bytes) -> Iterator[bytes]:
    """A record that is still being written is left for next time."""
    offset = 0
    while offset + _HEADER.size <= len(data):
        length, expected = _HEADER.unpack_from(data, offset)
        end = offset + _HEADER.size + length
        is_sound = expected == _checksum(data[offset : offset + 8])
        if is_sound and end + _FOOTER.size > len(data):
            return
        record = data[offset + _HEADER.size : end]
        if not is_sound or _FOOTER.unpack_from(data, end)[0] != _checksum(record):
            # What a crash leaves on some file systems.
            if not data[offset:].strip(b"\0"):
                return
            raise BadInputError(f"is a TensorBoard event file that is damaged at byte {offset:,}; copy it again")
        yield record
        offset = end + _FOOTER.size


def framed(record: bytes) -> bytes:
    length = len(record).to_bytes(8, "little")
    return _HEADER.pack(len(record), _checksum(length)) + record + _FOOTER.pack(_checksum(record))


@cache
def message_class(wanted: str) -> Any:
    """Fields that it does not name survive parsing and serialising."""
    file = descriptor_pb2.FileDescriptorProto(name="events.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in fields:
            label = _Field.LABEL_REPEATED if isinstance(kind, list) else _Field.LABEL_OPTIONAL
            kind = kind[0] if isinstance(kind, list) else kind
            typed = {"type": _Field.TYPE_MESSAGE, "type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            message.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(wanted))


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
