"""Points that are acknowledged and have yet to join their curves.

They wait only for an open run that has all their metrics and no quota, so that nothing can refuse them later.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import Select

from ...domain.runs import Status
from ..locks import unless_locked
from ..tables import Job, Metric, MlflowRun, Project, Run, metadata, now

_table, _jobs, _runs, _sources = (metadata.tables[name] for name in ("waiting_points", "job", "run", "source"))
_waiting, _source = _table.c, _sources.c
_IS_OPEN = (col(Run.trashed_at).is_(None), col(Project.id) == Run.project_id, col(Project.quota_bytes).is_(None))
_IS_WANTED = (col(Metric.name).in_(bindparam("names", expanding=True)), col(Metric.stands_for).is_(None))
_MLFLOW_RUN = (
    select(col(Run.id), select(func.count()).where(col(Metric.run_id) == Run.id, *_IS_WANTED).scalar_subquery())
    .where(col(MlflowRun.run_id) == Run.id, col(MlflowRun.key) == bindparam("key"), *_IS_OPEN)
    .order_by(col(Run.id))
    .limit(1)
)
_RUNNING_JOBS = Select[Any](*map(col, (Job.key, Job.batches, Job.outcome, Run.id, Run.public_id, Run.name))).where(
    col(Job.key).in_(bindparam("keys", expanding=True)),
    _source.id == Job.source_id,
    _source.run_id == Run.id,
    _source.life == Status.RUNNING,
    _source.is_whole,
    col(Run.status) == Status.RUNNING,
    *_IS_OPEN,
)
_RUN_IDS = bindparam("runs", expanding=True, type_=_runs.c.id.type)
_KNOWN_NAMES = select(col(Metric.run_id), col(Metric.name)).where(col(Metric.run_id).in_(_RUN_IDS), *_IS_WANTED)
_COUNT = _jobs.update().where(_jobs.c.key == bindparam("job"))
_HEAR = _runs.update().where(_runs.c.id.in_(_RUN_IDS))
_INSERT = _table.insert()
_TAKE = (
    _table.delete()
    .where(_waiting.run_id == bindparam("run"), func.coalesce(_waiting.job_key, "") == bindparam("job"))
    .returning(_waiting.id, _waiting.points)
)
_SENDER = (_waiting.run_id, _waiting.job_key)
_LONGEST_FIRST = select(*_SENDER).group_by(*_SENDER).order_by(func.min(_waiting.id))
_PUBLIC_IDS = bindparam("ids", expanding=True, type_=_runs.c.public_id.type)
_OF_RUNS = _LONGEST_FIRST.where(_waiting.run_id.in_(select(_runs.c.id).where(_runs.c.public_id.in_(_PUBLIC_IDS))))
# A job that has sent only once since is as fresh as a page's own polling. MLflow's client may never send again.
_BEHIND = _OF_RUNS.having((func.count() > 1) | _waiting.job_key.is_(None))
_OF_MLFLOW_RUN = _LONGEST_FIRST.where(
    _waiting.run_id.in_(select(col(MlflowRun.run_id)).where(col(MlflowRun.key) == bindparam("key")))
)


class RunningJob(NamedTuple):
    key: str
    batches: int
    outcome: str
    run_id: int
    public_id: str
    name: str


class Sender(NamedTuple):
    run_id: int
    # None for MLflow's client.
    job_key: str | None


def keep_for_mlflow(session: Session, key: str, names: Sequence[str], points: bytes) -> bool:
    run_id, known = session.exec(_MLFLOW_RUN, params={"key": key, "names": names}).first() or (None, None)
    if known == len(names):
        session.connection().execute(_INSERT, {"run_id": run_id, "points": points})
    return known == len(names)


def running_jobs(session: Session, names: Mapping[str, Collection[str]]) -> list[RunningJob]:
    """Of the jobs with these keys, those whose points under those names may wait."""
    found = session.exec(unless_locked(session, _RUNNING_JOBS, Job, Run), params={"keys": list(names)})
    jobs = list(map(RunningJob._make, found))
    wanted = {"runs": [job.run_id for job in jobs], "names": list(set[str]().union(*names.values()))}
    known = set(map(tuple, session.connection().execute(_KNOWN_NAMES, wanted)))
    return [job for job in jobs if all((job.run_id, name) in known for name in names[job.key])]


def keep_for_jobs(session: Session, batches: Mapping[RunningJob, bytes | None]) -> None:
    """Each job has its new count of batches. None is a mere sign of life."""
    connection, given = session.connection(), [(job, points) for job, points in batches.items() if points]
    connection.execute(_HEAR, {"runs": [job.run_id for job in batches], "heard_at": now()})
    if given:
        connection.execute(_COUNT, [{"job": job.key, "batches": job.batches} for job, _ in given])
        connection.execute(_INSERT, [{"run_id": job.run_id, "job_key": job.key, "points": one} for job, one in given])


def take(session: Session, run: Run, job_key: str = "") -> list[bytes]:
    return [points for _, points in sorted(session.connection().execute(_TAKE, {"run": run.id, "job": job_key}))]


def senders(session: Session, public_ids: Sequence[str] | None = None, mlflow_key: str | None = None) -> list[Sender]:
    """Of all runs, or of some. The one that has waited longest comes first."""
    query = _OF_MLFLOW_RUN if mlflow_key else _LONGEST_FIRST if public_ids is None else _OF_RUNS
    given = {"key": mlflow_key, "ids": [one for one in public_ids or () if one.isalnum()]}
    return [Sender(*row) for row in session.connection().execute(query, given)]


def runs_behind(session: Session, public_ids: Sequence[str]) -> set[int]:
    return set(session.connection().scalars(_BEHIND, {"ids": public_ids}))
