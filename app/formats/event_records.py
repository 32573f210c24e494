"""The framing of a TensorBoard event file, and the few protobuf fields that are read from it."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from google_crc32c import value as crc32c

from ..domain.errors import BadInputError
from .messages import Field, Messages, class_of

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
FRAME_BYTES = _HEADER.size + _FOOTER.size
# As in TensorFlow's event.proto, summary.proto and tensor.proto.
_MESSAGES: Messages = {
    "Event": [(1, "wall_time", Field.TYPE_DOUBLE), (2, "step", Field.TYPE_INT64), (5, "summary", "Summary")],
    "Summary": [(1, "values", ["Value"])],
    "Value": [
        (1, "tag", Field.TYPE_BYTES),
        (2, "simple_value", Field.TYPE_FLOAT),
        (8, "tensor", "Tensor"),
        (9, "metadata", "Metadata"),
    ],
    "Metadata": [(1, "plugin", "Plugin")],
    "Plugin": [(1, "name", Field.TYPE_BYTES), (2, "content", Field.TYPE_BYTES)],
    # As in TensorBoard's plugin_data.proto. A map is a list of pairs.
    "Hyperparameters": [(3, "start", "SessionStart")],
    "SessionStart": [(1, "pairs", ["Pair"])],
    "Pair": [(1, "name", Field.TYPE_BYTES), (2, "value", "Scalar")],
    "Scalar": [(2, "number", Field.TYPE_DOUBLE), (3, "text", Field.TYPE_BYTES), (4, "truth", Field.TYPE_BOOL)],
    "Tensor": [
        (1, "dtype", Field.TYPE_INT32),
        (4, "content", Field.TYPE_BYTES),
        (5, "floats", [Field.TYPE_FLOAT]),
        (6, "doubles", [Field.TYPE_DOUBLE]),
        (7, "integers", [Field.TYPE_INT32]),
        (8, "strings", [Field.TYPE_BYTES]),
        (10, "longs", [Field.TYPE_INT64]),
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
    return class_of(wanted, _MESSAGES)


def _checksum(data: bytes) -> int:
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
