"""A run's configuration, one typed row per key."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from sqlmodel import Session, col, delete, func, insert, select

from ..domain.config import MODEL_PREFIX
from .tables import Run, Setting

INDEXED_TEXT_LENGTH = 150


def replace_arguments(session: Session, run: Run, arguments: Mapping[str, Any]) -> None:
    _replace(session, run, arguments, of_model=False)


def replace_model_config(session: Session, run: Run, config: Mapping[str, Any]) -> None:
    _replace(session, run, config, of_model=True)


def of_runs(session: Session, runs: Sequence[Run]) -> dict[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {run.id: {} for run in runs}
    rows = session.exec(select(Setting.run_id, Setting.name, Setting.value).where(col(Setting.run_id).in_(found)))
    for run_id, name, value in sorted(rows, key=lambda row: (row[1].startswith(MODEL_PREFIX), row[1])):
        found[run_id][name] = value
    return found


def _replace(session: Session, run: Run, values: Mapping[str, Any], *, of_model: bool) -> None:
    # Not LIKE, which ignores case on SQLite.
    is_model_key = func.substr(Setting.name, 1, len(MODEL_PREFIX)) == MODEL_PREFIX
    session.exec(delete(Setting).where(col(Setting.run_id) == run.id, is_model_key if of_model else ~is_model_key))
    rows = [
        {"run_id": run.id, "name": name, "value": value, "number": number_of(value), "text": _text(value)}
        for name, value in values.items()
        if name.startswith(MODEL_PREFIX) == of_model
    ]
    if rows:
        session.connection().execute(insert(Setting), rows)


def number_of(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else None


def _text(value: Any) -> str | None:
    return value[:INDEXED_TEXT_LENGTH].replace("\0", "") if isinstance(value, str) else None
