"""The table of rules."""

import hashlib
from functools import cache
from importlib.resources import files

from ...domain.findings import Diagnosis, Finding, Unchecked, gravest_first
from . import (
    best_mismatch,
    curves,
    damaged_checkpoint,
    eval_overhead,
    identical_checkpoints,
    implausible_size,
    lr_schedule,
)
from .subject import Subject

_RULES = (
    curves,
    best_mismatch,
    lr_schedule,
    eval_overhead,
    identical_checkpoints,
    implausible_size,
    damaged_checkpoint,
)
_SOURCES = ("domain", "analysis", "analysis.findings", "analysis.schedules")


def diagnose(subject: Subject) -> Diagnosis:
    verdicts = [verdict for rule in _RULES for verdict in rule.check(subject)]
    return Diagnosis(
        gravest_first(verdict for verdict in verdicts if isinstance(verdict, Finding)),
        [verdict for verdict in verdicts if isinstance(verdict, Unchecked)],
    )


@cache
def edition() -> str:
    """A digest of all the code that the rules rest on, so that no change to it can leave old findings standing."""
    sources = (file for package in _SOURCES for file in files(f"trainboard.{package}").iterdir())
    texts = sorted(file.read_bytes() for file in sources if file.name.endswith(".py"))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16]
