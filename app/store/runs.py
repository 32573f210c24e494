"""Finding, listing and creating runs, with their projects and tags."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, func, select

from ..domain.errors import NotFoundError
from ..domain.history import Status
from . import accounts
from .tables import NameSource, Project, Run, Tag, now
from .visibility import caller_of, unrestricted

# No look-alikes, so that an id can be read out and typed.
_ID_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
_ID_LENGTH = 8


@dataclass(frozen=True)
class Fork:
    parent: Run
    step: int


@dataclass(frozen=True)
class Labelled:
    """A run with what is shown wherever it is named."""

    run: Run
    project: str
    tags: list[str]
    fork: Fork | None
    uploaded_by: str | None


def get(session: Session, public_id: str) -> Run:
    run = session.exec(select(Run).where(Run.public_id == public_id)).first() if public_id.isalnum() else None
    if run is None:
        raise NotFoundError(f"There is no run with the id {public_id!r}; the history page lists all runs.")
    return run


def newest_first(session: Session, project: str | None, limit: int, offset: int) -> tuple[int, Sequence[Run]]:
    """The number of all matching runs, and one page of them."""
    conditions = [] if project is None else [col(Run.project_id).in_(select(Project.id).where(Project.name == project))]
    total = session.exec(select(func.count()).select_from(Run).where(*conditions)).one()
    page = select(Run).where(*conditions).order_by(col(Run.id).desc()).limit(limit).offset(offset)
    return total, session.exec(page).all()


def labelled(session: Session, runs: Sequence[Run]) -> list[Labelled]:
    projects = select(Project.id, Project.name).where(col(Project.id).in_({run.project_id for run in runs}))
    project_names = dict(session.exec(projects).all())
    tags = defaultdict(list)
    for tag in session.exec(select(Tag).where(col(Tag.run_id).in_([run.id for run in runs]))):
        tags[tag.run_id].append(tag.name)
    uploaders = accounts.names_of(session, (run.uploaded_by_id for run in runs))
    return [
        Labelled(
            run,
            project_names[run.project_id],
            sorted(tags[run.id]),
            fork_of(session, run),
            uploaders.get(run.uploaded_by_id),
        )
        for run in runs
    ]


def fork_of(session: Session, run: Run) -> Fork | None:
    """None too if the caller may not see the parent."""
    if run.forked_from_id is None or run.forked_at_step is None:
        return None
    parent = session.exec(select(Run).where(Run.id == run.forked_from_id)).first()
    return None if parent is None else Fork(parent, run.forked_at_step)


def create(session: Session, project_id: int, folder: str | None, placeholder: str) -> Run:
    public_id = _unused_id(session)
    run = Run(
        public_id=public_id,
        project_id=project_id,
        name=f"{placeholder} {public_id}",
        name_source=NameSource.PLACEHOLDER,
        folder=folder,
        status=Status.PARTIAL,
        uploaded_by_id=caller_of(session).account_id,
    )
    session.add(run)
    session.flush()
    return run


def add_tags(session: Session, run: Run, names: Iterable[str]) -> bool:
    """Whether any was new."""
    new = set(names) - set(session.exec(select(Tag.name).where(Tag.run_id == run.id)))
    session.add_all(Tag(run_id=run.id, name=name) for name in new)
    return bool(new)


def mark_changed(run: Run) -> None:
    run.revision += 1
    run.updated_at = now()


def _unused_id(session: Session) -> str:
    while True:
        public_id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
        if session.exec(unrestricted(select(Run.id).where(Run.public_id == public_id))).first() is None:
            return public_id
