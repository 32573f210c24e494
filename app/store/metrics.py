"""Each metric's statistics, one row per run and name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import Executable, bindparam, select
from sqlmodel import Session

from ..analysis.axes import SOURCE_METRICS
from ..domain.metrics import Direction, Statistics
from .tables import Run, metadata

ByRun = dict[int, dict[str, Statistics]]

# Plain rows, from statements that are built once: a run can have 10,000 metrics, and a live one is read every second.
_table = metadata.tables["metric"]
_metric = _table.c
_READ = select(_metric.run_id, _metric.name, *(_metric[field.name] for field in fields(Statistics))).where(
    _metric.run_id.in_(bindparam("runs", expanding=True))
)
_IS_NAMED = _metric.name.in_(bindparam("names", expanding=True))
_READ_NAMED = _READ.where(_IS_NAMED)
_READ_ALIKE = _READ.where(_IS_NAMED | _metric.name.endswith(bindparam("ending"), escape="/"))
_DROP_ALL = _table.delete().where(_metric.run_id == bindparam("run"))
_DROP = _DROP_ALL.where(_metric.name == bindparam("metric"))
_INSERT = _table.insert()
_DIRECTIONS = {None: None} | {direction.value: direction for direction in Direction}


def replace(session: Session, run: Run, metrics: Mapping[str, Statistics]) -> None:
    session.connection().execute(_DROP_ALL, {"run": run.id})
    _insert(session, run, metrics)


def update(session: Session, run: Run, metrics: Mapping[str, Statistics]) -> None:
    """Leaves the run's other metrics alone."""
    if metrics:
        session.connection().execute(_DROP, [{"run": run.id, "metric": name} for name in metrics])
    _insert(session, run, metrics)


def _insert(session: Session, run: Run, metrics: Mapping[str, Statistics]) -> None:
    if metrics:
        rows = [vars(statistics) | {"run_id": run.id, "name": name} for name, statistics in metrics.items()]
        session.connection().execute(_INSERT, rows)


def of_runs(session: Session, runs: Sequence[Run]) -> ByRun:
    return _read(session, runs, _READ)


def named(session: Session, runs: Sequence[Run], names: Collection[str]) -> ByRun:
    return _read(session, runs, _READ_NAMED, names=list(names))


def for_chart(session: Session, runs: Sequence[Run], metric: str) -> ByRun:
    """The metric, those that an x axis needs, and those that could share its chart: they end in the same word."""
    ending = "/_" + metric.rpartition("_")[2].replace("/", "//").replace("%", "/%")
    return _read(session, runs, _READ_ALIKE, names=[metric, "loss", *SOURCE_METRICS], ending=ending)


def _read(session: Session, runs: Sequence[Run], query: Executable, **parameters: Any) -> ByRun:
    found: ByRun = {run.id: {} for run in runs}
    rows = session.connection().execute(query, parameters | {"runs": list(found)}).all()
    for run_id, name, count, last, low, high, best, best_step, direction in sorted(rows, key=lambda row: row[1]):
        found[run_id][name] = Statistics(count, last, low, high, best, best_step, _DIRECTIONS[direction])
    return found
