"""Bounds on what a file may hold."""

from dataclasses import dataclass

# Browsers count exactly up to here.
MAX_STEP = 2**53 - 1
# Names are indexed, and an index entry must fit PostgreSQL's 2,700 bytes.
MAX_KEY_LENGTH = 500
MAX_COMPARED = 200


@dataclass(frozen=True)
class Limits:
    files: int = 10_000
    unpacked_mb: int = 256
    metrics: int = 10_000
    checkpoints: int = 10_000
    nesting: int = 64
