"""The uploaded files themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy.orm import defer
from sqlmodel import Session, col, delete, select

from ..domain.errors import NotFoundError
from ..domain.series import Ints
from . import codec
from .runs import in_project
from .tables import Branch, Original, Run


@dataclass(frozen=True)
class PackedFile:
    name: str
    format: str
    size: int
    digest: str | None
    data: bytes


def of_run(session: Session, run: Run) -> Sequence[Original]:
    """Oldest first, and without loading their content."""
    without_data = defer(Original.data)  # type: ignore[arg-type]
    return session.exec(
        select(Original).options(without_data).where(Original.run_id == run.id).order_by(col(Original.id))
    ).all()


def content(session: Session, run: Run, original_id: int) -> tuple[str, bytes]:
    """The file's name and bytes, as uploaded."""
    original = session.get(Original, original_id)
    if original is None or original.run_id != run.id:
        raise NotFoundError(f"Run {run.public_id} has no file {original_id}; a later upload may have replaced it.")
    return original.name, codec.decompress(original.data)


def runs_holding(session: Session, project_id: int, digest: str) -> Sequence[Run]:
    holders = select(Original.run_id).where(Original.digest == digest)
    return session.exec(select(Run).where(in_project(project_id), col(Run.id).in_(holders)).order_by(col(Run.id))).all()


def keep_history(session: Session, run: Run, file: PackedFile, fingerprints: Ints) -> None:
    """Drops the files that this one wholly contains, or the checkpoints of a run would cost quadratic space."""
    for earlier in of_run(session, run):
        if 0 < earlier.entries <= len(fingerprints) and earlier.last_fingerprint == fingerprints[earlier.entries - 1]:
            session.delete(earlier)
    session.add(
        Original(run_id=run.id, entries=len(fingerprints), last_fingerprint=int(fingerprints[-1]), **vars(file))
    )


def keep_log(session: Session, run: Run, file: PackedFile, log: Branch) -> None:
    """Replaces the shorter copy of the same log."""
    digest = f"log {log.number}"
    session.exec(delete(Original).where(col(Original.run_id) == run.id, col(Original.digest) == digest))
    keep_once(session, run, replace(file, digest=digest))


def has_history(session: Session, run: Run, entries: int) -> bool:
    return (
        session.exec(select(Original.id).where(Original.run_id == run.id, Original.entries >= entries)).first()
        is not None
    )


def drop_earlier_copies(session: Session, run: Run, file: PackedFile) -> None:
    alike = (col(Original.run_id) == run.id, col(Original.name) == file.name, col(Original.format) == file.format)
    session.exec(delete(Original).where(*alike, col(Original.digest) != file.digest))


def keep_once(session: Session, run: Run, file: PackedFile) -> None:
    """For a file that is known by its digest."""
    known = select(Original.id).where(Original.run_id == run.id, Original.digest == file.digest)
    if session.exec(known).first() is None:
        session.add(Original(run_id=run.id, entries=0, last_fingerprint=None, **vars(file)))
