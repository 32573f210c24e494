"""Bounds on what a file may hold."""

from dataclasses import dataclass

from .errors import LimitError

# Browsers count exactly up to here.
MAX_STEP = 2**53 - 1
# Names are indexed, and an index entry must fit PostgreSQL's 2,700 bytes.
MAX_KEY_LENGTH = 500
MAX_COMPARED = 200
MAX_NAME_LENGTH = 200
MAX_NOTES_LENGTH = 100_000
MAX_TAG_LENGTH = 100
MAX_TAGS = 100


@dataclass(frozen=True)
class Limits:
    files: int = 10_000
    unpacked_mb: int = 256
    metrics: int = 10_000
    checkpoints: int = 10_000
    nesting: int = 64

    def check_metrics(self, count: int) -> None:
        """For a run as a whole. A reader refuses a single file sooner."""
        if count > self.metrics:
            raise LimitError(
                f"This gives the run more than the limit of {self.metrics:,} metrics (TRAINBOARD_MAX_METRICS)."
            )
