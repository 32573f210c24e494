"""Stores a file of any size a piece at a time, so that it holds neither memory nor the write lock for long."""

import hashlib
import secrets
from datetime import timedelta

from sqlmodel import Session, col, select

from ...domain.access import OWNER
from ...domain.errors import BucketError, UnavailableError
from ..compression import compress
from ..database import Database
from ..tables import Attachment, FilePiece, IncomingContent, now
from . import contents, moving

_GIVEN_UP_AFTER = timedelta(minutes=15)


class Stream:
    def __init__(self, database: Database) -> None:
        self._database, self._key = database, secrets.token_hex(16)
        self._has_a_bucket = database.bucket.url is not None
        self._hash, self._size, self._pieces = hashlib.sha256(), 0, 0

    @property
    def is_empty(self) -> bool:
        return not self._pieces

    def add(self, data: bytes) -> None:
        self._hash.update(data)
        piece = compress(data)
        with self._database.writing_runs(OWNER) as session:
            claim = self._claim(session) if self._pieces else IncomingContent(content_key=self._key)
            claim.heard_at = now()
            session.add(claim)
            contents.keep_piece(session, self._key, self._pieces, piece)
        self._size, self._pieces = self._size + len(data), self._pieces + 1
        try:
            # At once, or the database would grow by the whole file. What is left, the server moves later.
            if self._has_a_bucket:
                moving.move(self._database, [FilePiece(sha256=self._key, number=self._pieces - 1, data=piece)])
        except BucketError:
            self._has_a_bucket = False

    def content(self, session: Session) -> contents.Content:
        """It must get a holder in this transaction. If the store had the file already, that copy is the one."""
        self._claim(session)
        sha256 = self._hash.hexdigest()
        copies = (
            select(FilePiece.sha256).where(FilePiece.sha256 == sha256),
            select(Attachment.content_key).where(Attachment.sha256 == sha256),
        )
        known = next(filter(None, (session.exec(query.limit(1)).first() for query in copies)), None)
        return contents.Content(sha256, self._size, (), known or self._key)

    def close(self) -> None:
        """Drops its pieces, unless they have found a holder."""
        if self._size:
            with self._database.writing_runs(OWNER) as session:
                _drop(session, self._key)

    def _claim(self, session: Session) -> IncomingContent:
        if (claim := session.get(IncomingContent, self._key)) is None:
            raise UnavailableError("The file came so slowly that its beginning was dropped; send it again.")
        return claim


def given_up(session: Session) -> list[str]:
    old = col(IncomingContent.heard_at) < now() - _GIVEN_UP_AFTER
    return list(session.exec(select(IncomingContent.content_key).where(old)))


def drop_given_up(session: Session) -> None:
    for key in given_up(session):
        _drop(session, key)


def _drop(session: Session, key: str) -> None:
    if claim := session.get(IncomingContent, key):
        session.delete(claim)
    contents.release(session, [key])
