"""The one store for the content of files. It is kept once by its hash, in pieces, and read back as a stream."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlmodel import Session, col, delete, insert, select

from ...domain.errors import NotFoundError
from ..database import batches
from ..series import codec
from ..tables import Attachment, FilePiece, IncomingContent, Medium, Original

PIECE_BYTES = 2**22
_INSERT = insert(FilePiece)
# The columns that refer to contents, for the tables of a run and beyond.
_OF_RUNS = (
    (Original.run_id, Original.sha256),
    (Attachment.run_id, Attachment.content_key),
    (Medium.run_id, Medium.sha256),
)
_HOLDERS = (*(key for _, key in _OF_RUNS), IncomingContent.content_key)


@dataclass(frozen=True)
class Content:
    sha256: str
    size: int
    pieces: Sequence[bytes]
    # That of a streamed file, whose pieces are stored already.
    streamed_key: str | None = None

    @property
    def key(self) -> str:
        return self.streamed_key or self.sha256


def pack(data: bytes) -> Content:
    """It needs neither a session nor the interpreter's lock, so another core can do it while the file is parsed."""
    view = memoryview(data)
    pieces = [codec.compress(view[start : start + PIECE_BYTES]) for start in range(0, len(data), PIECE_BYTES)]
    return Content(hashlib.sha256(view).hexdigest(), len(data), pieces)


def keep(session: Session, *contents: Content) -> None:
    for batch in batches(contents):
        new = {content.sha256: content for content in batch}
        for known in session.exec(
            select(FilePiece.sha256).where(col(FilePiece.sha256).in_(new), FilePiece.number == 0)
        ).all():
            del new[known]
        for content in new.values():
            for number, piece in enumerate(content.pieces):
                keep_piece(session, content.sha256, number, piece)


def keep_piece(session: Session, key: str, number: int, piece: bytes) -> None:
    session.connection().execute(_INSERT, {"sha256": key, "number": number, "data": piece})


def stream(reading: Callable[[], AbstractContextManager[Session]], key: str, size: int) -> Iterator[bytes]:
    """Each piece has a session of its own, so that a slow reader holds no connection."""
    number = 0
    while size > 0:
        with reading() as session:
            piece = session.get(FilePiece, (key, number))
        if piece is None:
            raise NotFoundError("The file was replaced while it was being read; ask for the new one.")
        yield (data := codec.decompress(piece.data))
        number, size = number + 1, size - len(data)


def held_by(session: Session, run_ids: Sequence[int]) -> set[str]:
    queries = (select(key).where(col(run_id).in_(run_ids)) for run_id, key in _OF_RUNS)
    return {one for query in queries for one in session.exec(query)}


def release(session: Session, keys: Collection[str]) -> None:
    """Deletes those of these contents that nothing refers to any more."""
    for batch in batches(list(keys)):
        unused = (col(FilePiece.sha256).not_in(select(key).where(col(key).in_(batch))) for key in _HOLDERS)
        session.exec(delete(FilePiece).where(col(FilePiece.sha256).in_(batch), *unused))
