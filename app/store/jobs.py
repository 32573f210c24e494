"""The jobs that log live: each start of a training process is one."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from ..domain.errors import ForbiddenError
from .runs import in_project
from .tables import Job, Run
from .visibility import unrestricted

_BY_KEY = select(Job, Run).join(Run).where(Job.key == bindparam("key"))


def find(session: Session, key: str) -> tuple[Job, Run] | None:
    found = session.exec(_BY_KEY, params={"key": key}).first()
    if found is None and session.exec(unrestricted(select(Job.id).where(Job.key == key))).first():
        raise ForbiddenError("You may no longer add to this job's run; ask to be a member of its project.")
    return found


def create(session: Session, run: Run, key: str, place: str, started_at: datetime, *, is_resume: bool) -> Job:
    """The run's latest job supersedes the others, in whatever order they reach the server."""
    others = session.exec(select(Job).where(Job.run_id == run.id)).all()
    job = Job(run_id=run.id, key=key, place=place, started_at=started_at, is_resume=is_resume)
    job.is_superseded = any(not is_resume or other.started_at > started_at for other in others)
    for other in () if job.is_superseded else others:
        other.is_superseded = True
    session.add(job)
    return job


def runs_opening_with(session: Session, fingerprint: int) -> Sequence[Run]:
    """In any project, the newest first."""
    has_job = col(Run.id).in_(select(Job.run_id))
    return session.exec(
        select(Run).where(Run.first_fingerprint == fingerprint, has_job).order_by(col(Run.id).desc())
    ).all()


def runs_at(session: Session, project_id: int, place: str) -> Sequence[Run]:
    """The one that was started last comes first."""
    here = select(Run).join(Job).where(in_project(project_id), Job.place == place)
    return session.exec(here.order_by(col(Job.started_at).desc())).all()


def has_run_at(session: Session, run: Run, place: str) -> bool:
    return session.exec(select(Job.id).where(Job.run_id == run.id, Job.place == place)).first() is not None


def has_fresh_start(session: Session, run: Run) -> bool:
    return session.exec(select(Job.id).where(Job.run_id == run.id, ~col(Job.is_resume))).first() is not None
