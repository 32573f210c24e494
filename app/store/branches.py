"""A run's current branch, its abandoned tails, and the fingerprints by which uploads are matched to them."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import ColumnElement, Integer, LargeBinary, case, cast
from sqlmodel import Session, col, delete, func, insert, or_, select

from ..analysis.fingerprints import shared_length
from ..domain.errors import NotFoundError
from ..domain.series import Ints
from . import chunks
from .runs import in_project
from .tables import Branch, FingerprintChunk, Run

CURRENT = 0
_SIZE = 8
_FROM_STATES = col(Branch.log_kind).is_(None)


def of_run(session: Session, run: Run) -> Sequence[Branch]:
    """The current branch, then the tails."""
    return session.exec(
        select(Branch).where(Branch.run_id == run.id, Branch.number >= CURRENT).order_by(col(Branch.number))
    ).all()


def get(session: Session, run: Run, number: int = CURRENT) -> Branch:
    branch = session.exec(select(Branch).where(Branch.run_id == run.id, Branch.number == number)).first()
    if branch is None:
        raise NotFoundError(
            f"Run {run.public_id} has no abandoned tail {number}; /api/runs/{run.public_id} lists them."
        )
    return branch


def current_of(session: Session, runs: Sequence[Run]) -> dict[int, Branch]:
    """By run."""
    found = select(Branch).where(Branch.number == CURRENT, col(Branch.run_id).in_([run.id for run in runs]))
    return {branch.run_id: branch for branch in session.exec(found)}


def create(session: Session, run: Run, origin: str | None) -> Branch:
    branch = Branch(run_id=run.id, origin=origin)
    session.add(branch)
    session.flush()
    return branch


def related_to(
    session: Session, project_id: int, fingerprints: Ints, proof_length: int | None
) -> Sequence[tuple[Run, Branch]]:
    """The branches that hold this history, that it continues, or that share its first `proof_length` entries."""
    opens_alike = col(Run.first_fingerprint) == int(fingerprints[0])
    if session.exec(select(Run.id).where(opens_alike).limit(1)).first() is None:
        return []
    lengths = {len(fingerprints), proof_length or len(fingerprints)}
    found = overlapping(session, fingerprints, lengths, in_project(project_id) & opens_alike & _FROM_STATES)
    # A tail that starts after the proof can still be the nearest parent.
    runs = select(Branch.run_id).where(col(Branch.id).in_(found))
    related = select(Run, Branch).join(Branch).where(col(Run.id).in_(runs), _FROM_STATES)
    return session.exec(related.order_by(col(Run.id), col(Branch.number))).all()


def overlapping(session: Session, fingerprints: Ints, lengths: set[int], among: ColumnElement[bool]) -> set[int]:
    """The ids of the branches that share one of these lengths with the history, or that it continues.

    A sweep with one seed has hundreds of runs with one first entry, so single fingerprints are compared in SQL.
    """
    start, stored = col(FingerprintChunk.start), col(FingerprintChunk.fingerprints)
    end = start + func.length(stored) // _SIZE

    def cut(position: ColumnElement[int] | int) -> ColumnElement[bytes]:
        return func.substr(stored, cast((position - start) * _SIZE + 1, Integer), _SIZE, type_=LargeBinary)

    def holds(length: int) -> ColumnElement[bool]:
        return case(((start < length) & (end >= length), cut(length - 1) == _packed(fingerprints[length - 1 : length])))

    whole = col(Branch.end) - cast(Branch.may_be_cut, Integer)
    last = case(((start < whole) & (end >= whole), cut(whole - 1)))
    candidates = select(Branch.id, whole, last, or_(*map(holds, lengths))).select_from(Run)
    return {
        branch_id
        for branch_id, length, fingerprint, is_held in session.exec(
            candidates.join(Branch).join(FingerprintChunk).where(among)
        )
        if is_held or fingerprint == _packed(fingerprints[length - 1 : length])
    }


def from_origin(session: Session, project_id: int, origin: str) -> Sequence[tuple[Run, Branch]]:
    """The runs that came from this output folder with their current branches, last changed first."""
    return session.exec(
        select(Run, Branch)
        .join(Branch)
        .where(in_project(project_id), Branch.origin == origin, Branch.number == CURRENT)
        .order_by(col(Run.updated_at).desc())
    ).all()


def shared_entries(session: Session, branch: Branch, fingerprints: Ints) -> int:
    """How far a history follows this branch, counted from the history's start; 0 if it never reaches the branch."""
    position = branch.start
    if branch.number > CURRENT and branch.log_kind is not None:
        return 0
    while position < min(branch.end, len(fingerprints)):
        stored = _fingerprints_at(session, branch, position)
        agreeing = shared_length(stored, fingerprints[position:])
        position += agreeing
        if agreeing < len(stored):
            break
    return position if position > branch.start else 0


def write(session: Session, branch: Branch, fingerprints: Ints, rows: Sequence[chunks.ChunkRow]) -> None:
    _replace_fingerprints(session, branch, fingerprints)
    chunks.replace(session, branch.id, rows)


def abandon(session: Session, run: Run, branch: Branch, shared: int, step: int) -> None:
    """Turns the current branch into a tail that holds what came after its first `shared` entries."""
    starts = range(0, branch.end, chunks.CHUNK_SIZE)
    fingerprints = np.concatenate([_fingerprints_at(session, branch, start) for start in starts])
    branch.clock = None
    branch.number = of_run(session, run)[-1].number + 1
    branch.start = shared
    branch.resumed_at_step = step
    _replace_fingerprints(session, branch, fingerprints[shared:])
    chunks.drop_before(session, branch.id, shared)


def _fingerprints_at(session: Session, branch: Branch, start: int) -> Ints:
    data = session.exec(
        select(FingerprintChunk.fingerprints).where(
            FingerprintChunk.branch_id == branch.id, FingerprintChunk.start == start
        )
    ).one()
    return np.frombuffer(data, "<i8")


def _replace_fingerprints(session: Session, branch: Branch, fingerprints: Ints) -> None:
    branch.end = branch.start + len(fingerprints)
    session.exec(delete(FingerprintChunk).where(col(FingerprintChunk.branch_id) == branch.id))
    rows = [
        {
            "branch_id": branch.id,
            "start": branch.start + offset,
            "fingerprints": _packed(fingerprints[offset : offset + chunks.CHUNK_SIZE]),
        }
        for offset in range(0, len(fingerprints), chunks.CHUNK_SIZE)
    ]
    if rows:
        session.connection().execute(insert(FingerprintChunk), rows)


def _packed(fingerprints: Ints) -> bytes:
    return fingerprints.astype("<i8").tobytes()
