"""Each metric's statistics, one row per run and name."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlmodel import Session, col, delete, insert

from ..analysis.axes import SOURCE_METRICS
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


def named(session: Session, runs: Sequence[Run], names: Collection[str]) -> ByRun:
    return _read(session, runs, col(Metric.name).in_(names))


def for_chart(session: Session, runs: Sequence[Run], metric: str) -> ByRun:
    """The metric, those that an x axis needs, and those that could share its chart: they end in the same word."""
    alike = col(Metric.name).endswith("_" + metric.rpartition("_")[2], autoescape=True)
    return _read(session, runs, col(Metric.name).in_([metric, "loss", *SOURCE_METRICS]) | alike)


def _read(session: Session, runs: Sequence[Run], *conditions: ColumnElement[bool]) -> ByRun:
    found: ByRun = {run.id: {} for run in runs}
    # Plain rows: a run can have 10,000 metrics, and a model instance costs ten times as much.
    rows = session.connection().execute(select(Metric).where(col(Metric.run_id).in_(found), *conditions))
    for row in sorted(rows.mappings(), key=lambda row: row["name"]):
        fields: dict[str, Any] = dict(row, direction=row["direction"] and Direction(row["direction"]))
        run_id, name = fields.pop("run_id"), fields.pop("name")
        found[run_id][name] = Statistics(**fields)
    return found
