"""A run's current branch, its abandoned tails, and finding those that an upload is related to."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Integer, LargeBinary, bindparam, case, cast
from sqlmodel import Session, col, func, or_, select

from ..domain.errors import NotFoundError
from ..domain.series import Ints
from . import chunks, fingerprints
from .runs import in_project
from .tables import Branch, FingerprintChunk, Run

CURRENT = 0
_SIZE = 8
_FROM_STATES = col(Branch.log_kind).is_(None)
_BY_NUMBER = select(Branch).where(Branch.run_id == bindparam("run"), Branch.number == bindparam("number"))
_CURRENT_AND_A_LOG = (
    select(Branch)
    .where(Branch.run_id == bindparam("run"), Branch.number <= CURRENT)
    .order_by(col(Branch.number).desc())
    .limit(2)
)


def of_run(session: Session, run: Run) -> Sequence[Branch]:
    """The current branch, then the tails."""
    return session.exec(
        select(Branch).where(Branch.run_id == run.id, Branch.number >= CURRENT).order_by(col(Branch.number))
    ).all()


def get(session: Session, run: Run, number: int = CURRENT) -> Branch:
    branch = session.exec(_BY_NUMBER, params={"run": run.id, "number": number}).first()
    if branch is None:
        raise NotFoundError(
            f"Run {run.public_id} has no abandoned tail {number}; /api/runs/{run.public_id} lists them."
        )
    return branch


def with_logs(session: Session, run: Run) -> tuple[Branch, bool]:
    """The current branch, and whether the run has logs in other formats too."""
    current, *logs = session.exec(_CURRENT_AND_A_LOG, params={"run": run.id})
    return current, bool(logs)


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
    session: Session, project_id: int, entries: Ints, proof_length: int | None
) -> Sequence[tuple[Run, Branch]]:
    """The branches that hold this history, that it continues, or that share its first `proof_length` entries."""
    opens_alike = col(Run.first_fingerprint) == int(entries[0])
    if session.exec(select(Run.id).where(opens_alike).limit(1)).first() is None:
        return []
    lengths = {len(entries), proof_length or len(entries)}
    found = overlapping(session, entries, lengths, in_project(project_id) & opens_alike & _FROM_STATES)
    # A tail that starts after the proof can still be the nearest parent.
    runs = select(Branch.run_id).where(col(Branch.id).in_(found))
    related = select(Run, Branch).join(Branch).where(col(Run.id).in_(runs), _FROM_STATES)
    return session.exec(related.order_by(col(Run.id), col(Branch.number))).all()


def overlapping(session: Session, entries: Ints, lengths: set[int], among: ColumnElement[bool]) -> set[int]:
    """The ids of the branches that share one of these lengths with the history, or that it continues.

    A sweep with one seed has hundreds of runs with one first entry, so single fingerprints are compared in SQL.
    """
    start, stored = col(FingerprintChunk.start), col(FingerprintChunk.fingerprints)
    end = start + func.length(stored) // _SIZE

    def cut(position: ColumnElement[int] | int) -> ColumnElement[bytes]:
        return func.substr(stored, cast((position - start) * _SIZE + 1, Integer), _SIZE, type_=LargeBinary)

    def holds(length: int) -> ColumnElement[bool]:
        return case(
            ((start < length) & (end >= length), cut(length - 1) == fingerprints.packed(entries[length - 1 : length]))
        )

    whole = col(Branch.end) - cast(Branch.may_be_cut, Integer)
    last = case(((start < whole) & (end >= whole), cut(whole - 1)))
    candidates = select(Branch.id, whole, last, or_(*map(holds, lengths))).select_from(Run)
    return {
        branch_id
        for branch_id, length, fingerprint, is_held in session.exec(
            candidates.join(Branch).join(FingerprintChunk).where(among)
        )
        if is_held or fingerprint == fingerprints.packed(entries[length - 1 : length])
    }


def from_origin(session: Session, project_id: int, origin: str) -> Sequence[tuple[Run, Branch]]:
    """The runs that came from this output folder with their current branches, last changed first."""
    return session.exec(
        select(Run, Branch)
        .join(Branch)
        .where(in_project(project_id), Branch.origin == origin, Branch.number == CURRENT)
        .order_by(col(Run.updated_at).desc())
    ).all()


def write(session: Session, branch: Branch, entries: Ints, rows: Sequence[chunks.ChunkRow]) -> None:
    fingerprints.replace(session, branch, entries)
    chunks.replace(session, branch.id, rows)


def abandon(session: Session, run: Run, branch: Branch, shared: int, step: int) -> None:
    """Turns the current branch into a tail that holds what came after its first `shared` entries."""
    abandoned = fingerprints.read(session, branch)[shared:]
    branch.clock = None
    branch.number = of_run(session, run)[-1].number + 1
    branch.start = shared
    branch.resumed_at_step = step
    fingerprints.replace(session, branch, abandoned)
    chunks.drop_before(session, branch.id, shared)


def create_tail(session: Session, run: Run, position: int, step: int) -> Branch:
    """An empty one, for entries that arrive when the run has already gone another way."""
    number = of_run(session, run)[-1].number + 1
    tail = Branch(run_id=run.id, number=number, start=position, end=position, resumed_at_step=step, arguments={})
    session.add(tail)
    session.flush()
    return tail
