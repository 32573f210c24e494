"""The stored fingerprints of a branch, in chunks."""

import numpy as np
from sqlalchemy import bindparam, delete, insert, select
from sqlmodel import Session

from ..analysis.fingerprints import shared_length
from ..domain.series import Ints
from .tables import Branch, metadata

_CHUNK_SIZE = 8192

_table = metadata.tables["fingerprint_chunk"]
_OF_BRANCH = _table.c.branch_id == bindparam("branch_id")
_AT = select(_table.c.fingerprints).where(_OF_BRANCH, _table.c.start == bindparam("start"))
_DROP_FROM = delete(_table).where(_OF_BRANCH, _table.c.start >= bindparam("first"))


def shared_entries(session: Session, branch: Branch, fingerprints: Ints) -> int:
    """How far a history follows this branch, counted from the history's start; 0 if it never reaches the branch."""
    count = held(session, branch, branch.start, fingerprints[branch.start :])
    return branch.start + count if count else 0


def held(session: Session, branch: Branch, position: int, fingerprints: Ints) -> int:
    """How many of these, which begin at that position, the branch has or grew out of."""
    # A tail that was worked out from logs has none.
    if branch.number > 0 and branch.log_kind is not None:
        return 0
    first = reached = max(position, branch.start)
    while reached < min(branch.end, position + len(fingerprints)):
        stored = _from(session, branch, reached)
        agreeing = shared_length(stored, fingerprints[reached - position :])
        reached += agreeing
        if agreeing < len(stored):
            break
    return reached - position if reached > first else 0


def before(session: Session, branch: Branch, position: int) -> int | None:
    """The fingerprint of the branch's entries up to there, if it has that one."""
    if position == 0:
        return 0
    return int(_from(session, branch, position - 1)[0]) if branch.start < position <= branch.end else None


def read(session: Session, branch: Branch) -> Ints:
    parts = (_from(session, branch, start) for start in range(branch.start, branch.end, _CHUNK_SIZE))
    return np.concatenate([np.empty(0, np.int64), *parts])


def replace(session: Session, branch: Branch, fingerprints: Ints) -> None:
    session.connection().execute(_DROP_FROM, {"branch_id": branch.id, "first": 0})
    _insert(session, branch, branch.start, fingerprints)


def append(session: Session, branch: Branch, fingerprints: Ints) -> None:
    start = _chunk_of(branch, branch.end)
    if start < branch.end:
        fingerprints = np.concatenate([_from(session, branch, start), fingerprints])
        session.connection().execute(_DROP_FROM, {"branch_id": branch.id, "first": start})
    _insert(session, branch, start, fingerprints)


def packed(fingerprints: Ints) -> bytes:
    return fingerprints.astype("<i8").tobytes()


def _chunk_of(branch: Branch, position: int) -> int:
    return position - (position - branch.start) % _CHUNK_SIZE


def _from(session: Session, branch: Branch, position: int) -> Ints:
    """Up to the end of the chunk."""
    start = _chunk_of(branch, position)
    data = session.connection().execute(_AT, {"branch_id": branch.id, "start": start}).scalar_one()
    return np.frombuffer(data, "<i8")[position - start :]


def _insert(session: Session, branch: Branch, start: int, fingerprints: Ints) -> None:
    branch.end = start + len(fingerprints)
    rows = [
        {"branch_id": branch.id, "start": start + offset, "fingerprints": packed(fingerprints[offset:][:_CHUNK_SIZE])}
        for offset in range(0, len(fingerprints), _CHUNK_SIZE)
    ]
    if rows:
        session.connection().execute(insert(_table), rows)
