"""A run's configuration, one typed row per key."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, insert, select

from ..domain.config import MODEL_PREFIX
from .batching import batches
from .tables import Run, Setting

INDEXED_TEXT_LENGTH = 150
_OF_RUNS = select(Setting.run_id, Setting.name, Setting.value).where(
    col(Setting.run_id).in_(bindparam("runs", expanding=True))
)


# Where two files give one setting, the later format here wins.
_PRECEDENCE = (
    "trainer_state",
    "manifest",
    "tensorboard",
    "job",
    "adapter_config",
    "model_config",
    "training_arguments",
)


def replace(session: Session, run: Run, source: str, values: Mapping[str, Any]) -> bool:
    """Replaces what files of this format gave before. Returns whether anything changed."""
    stored = session.exec(select(Setting.name, Setting.source, Setting.value).where(Setting.run_id == run.id)).all()
    rank = _PRECEDENCE.index(source)
    outranked = {name for name, other, _ in stored if _PRECEDENCE.index(other) > rank}
    values = {name: value for name, value in values.items() if name not in outranked}
    before = {name: value for name, other, value in stored if other == source or name in values}
    if json.dumps(before, sort_keys=True) == json.dumps(values, sort_keys=True):
        return False
    for batch in batches(list(before)):
        session.exec(delete(Setting).where(col(Setting.run_id) == run.id, col(Setting.name).in_(batch)))
    rows = [
        {
            "run_id": run.id,
            "name": name,
            "source": source,
            "value": value,
            "number": number_of(value),
            "text": _text(value),
        }
        for name, value in values.items()
    ]
    if rows:
        session.connection().execute(insert(Setting), rows)
    return True


def of_runs(session: Session, runs: Sequence[Run]) -> dict[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {run.id: {} for run in runs}
    rows = session.connection().execute(_OF_RUNS, {"runs": list(found)}).all()
    for run_id, name, value in sorted(rows, key=lambda row: (row[1].startswith(MODEL_PREFIX), row[1])):
        found[run_id][name] = value
    return found


def number_of(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _text(value: Any) -> str | None:
    return value[:INDEXED_TEXT_LENGTH].replace("\0", "") if isinstance(value, str) else None
