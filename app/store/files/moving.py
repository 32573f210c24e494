"""Moves pieces from the database to the bucket, and deletes there what nothing names any more.

A piece is committed in the database first, so an upload needs no bucket to succeed. Each object has a random name, and
is on record as loose before it is written, so a kill leaves nothing that is not found again.
"""

import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

from sqlmodel import Session, col, delete, func, select, update

from ...domain.access import OWNER
from ..database import Database
from ..tables import BucketHold, FilePiece, LooseObject, now

_AT_ONCE, _BYTES_AT_ONCE, _THREADS = 100, 2**24, 4
# Well beyond the time that the bucket is given for a round.
GIVEN_UP_AFTER = timedelta(minutes=10)
_LONGEST_BACKUP = timedelta(hours=12)


def move_some(database: Database) -> bool:
    """Returns whether there were any."""
    with database.reading(OWNER) as session:
        waiting = list(_waiting(session))
    if waiting:
        move(database, waiting)
    return bool(waiting)


def bytes_waiting(session: Session) -> int:
    unmoved = select(func.sum(func.length(FilePiece.data))).where(col(FilePiece.object_key).is_(None))
    return int(session.exec(unmoved).one() or 0)


def move(database: Database, waiting: Sequence[FilePiece]) -> None:
    pieces = {secrets.token_hex(16): piece for piece in waiting}
    with database.writing_runs(OWNER) as session:
        session.add_all(LooseObject(key=key) for key in pieces)
    is_there = False
    try:
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(database.bucket.put, pieces, [piece.data for piece in pieces.values()]))
        is_there = True
    finally:
        with database.writing_runs(OWNER) as session:
            for key, piece in pieces.items():
                _settle(session, key, piece if is_there else None)


def sweep(database: Database, given_up_after: timedelta = GIVEN_UP_AFTER) -> bool:
    """Returns whether there was anything to delete."""
    is_due = col(LooseObject.is_doomed) | (col(LooseObject.since) < now() - given_up_after)
    with database.reading(OWNER) as session:
        is_held = session.exec(select(BucketHold).where(BucketHold.until > now())).first() is not None
        due = [] if is_held else session.exec(select(LooseObject.key).where(is_due).limit(_AT_ONCE)).all()
    if not due:
        return False
    with database.writing_runs(OWNER) as session:
        dooming = (
            update(LooseObject).where(col(LooseObject.key).in_(due)).values(is_doomed=True, since=(moment := now()))
        )
        doomed = session.connection().scalars(dooming.returning(col(LooseObject.key))).all()
    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(database.bucket.delete, doomed))
    with database.writing_runs(OWNER) as session:
        session.exec(delete(LooseObject).where(col(LooseObject.key).in_(doomed), col(LooseObject.since) == moment))
    return True


@contextmanager
def holding(database: Database) -> Iterator[None]:
    """Every object that a piece names from now on stays in the bucket meanwhile."""
    with database.writing(OWNER) as session:
        session.add(hold := BucketHold(until=now() + _LONGEST_BACKUP))
    try:
        yield
    finally:
        with database.writing(OWNER) as session:
            session.exec(delete(BucketHold).where((col(BucketHold.id) == hold.id) | (col(BucketHold.until) < now())))


def _waiting(session: Session) -> Iterator[FilePiece]:
    size, unmoved = 0, select(FilePiece.sha256, FilePiece.number, func.length(FilePiece.data))
    for key, number, length in session.exec(unmoved.where(col(FilePiece.object_key).is_(None)).limit(_AT_ONCE)).all():
        yield session.get_one(FilePiece, (key, number))
        if (size := size + length) >= _BYTES_AT_ONCE:
            return


def _settle(session: Session, key: str, piece: FilePiece | None) -> None:
    """The piece may have been deleted or moved by another server meanwhile, and the object may have been given up."""
    connection = session.connection()
    is_claimed = connection.execute(delete(LooseObject).where(col(LooseObject.key) == key, ~col(LooseObject.is_doomed)))
    if piece is not None and is_claimed.rowcount:
        own = (col(FilePiece.sha256) == piece.sha256, col(FilePiece.number) == piece.number)
        moving = update(FilePiece).where(*own, col(FilePiece.object_key).is_(None)).values(data=b"", object_key=key)
        if connection.execute(moving).rowcount:
            return
    session.merge(LooseObject(key=key, is_doomed=True, since=now()))
