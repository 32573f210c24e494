"""Each metric's statistics, one row per run and name."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlmodel import Session, col, delete, insert

from ..domain.metrics import Direction, Statistics
from .tables import Metric, Run

ByRun = dict[int, dict[str, Statistics]]


def replace(session: Session, run: Run, metrics: Mapping[str, Statistics]) -> None:
    session.exec(delete(Metric).where(col(Metric.run_id) == run.id))
    if metrics:
        rows = [vars(statistics) | {"run_id": run.id, "name": name} for name, statistics in metrics.items()]
        session.connection().execute(insert(Metric), rows)


def of_runs(session: Session, runs: Sequence[Run]) -> ByRun:
    return _read(session, runs)


def headlines_of(session: Session, runs: Sequence[Run]) -> ByRun:
    """Only the metrics that are the main curve or main evaluation of one of these runs."""
    names = {name for run in runs for name in (run.main_curve, run.main_evaluation) if name is not None}
    return _read(session, runs, col(Metric.name).in_(names))


def for_chart(session: Session, run: Run, metric: str) -> dict[str, Statistics]:
    """The metric, and those that could share its chart: the ones whose name ends in the same word."""
    ending = "_" + metric.rpartition("_")[2]
    return _read(session, [run], (col(Metric.name) == metric) | col(Metric.name).endswith(ending, autoescape=True))[
        run.id
    ]


def _read(session: Session, runs: Sequence[Run], *conditions: ColumnElement[bool]) -> ByRun:
    found: ByRun = {run.id: {} for run in runs}
    # Plain rows: a run can have 10,000 metrics, and a model instance costs ten times as much.
    rows = session.connection().execute(select(Metric).where(col(Metric.run_id).in_(found), *conditions))
    for row in sorted(rows.mappings(), key=lambda row: row["name"]):
        fields: dict[str, Any] = dict(row, direction=row["direction"] and Direction(row["direction"]))
        run_id, name = fields.pop("run_id"), fields.pop("name")
        found[run_id][name] = Statistics(**fields)
    return found
