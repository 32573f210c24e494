"""The one store for the content of files. It is kept once by its hash, in pieces, and read back as a stream."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlmodel import Session, col, delete, insert, select

from ...domain.errors import NotFoundError
from ..database import batches
from ..series import codec
from ..tables import Attachment, FilePiece, Medium, Original

_PIECE_BYTES = 2**22
_INSERT = insert(FilePiece)
# The tables that refer to contents.
_HOLDERS = (Original, Attachment, Medium)


@dataclass(frozen=True)
class Content:
    sha256: str
    size: int
    pieces: Sequence[bytes]


def pack(data: bytes) -> Content:
    """It needs neither a session nor the interpreter's lock, so another core can do it while the file is parsed."""
    view = memoryview(data)
    pieces = [codec.compress(view[start : start + _PIECE_BYTES]) for start in range(0, len(data), _PIECE_BYTES)]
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
                session.connection().execute(_INSERT, {"sha256": content.sha256, "number": number, "data": piece})


def stream(reading: Callable[[], AbstractContextManager[Session]], sha256: str, size: int) -> Iterator[bytes]:
    """Each piece has a session of its own, so that a slow reader holds no connection."""
    number = 0
    while size > 0:
        with reading() as session:
            piece = session.get(FilePiece, (sha256, number))
        if piece is None:
            raise NotFoundError("The file was replaced while it was being read; ask for the new one.")
        yield (data := codec.decompress(piece.data))
        number, size = number + 1, size - len(data)


def held_by(session: Session, run_ids: Sequence[int]) -> set[str]:
    return {
        one for table in _HOLDERS for one in session.exec(select(table.sha256).where(col(table.run_id).in_(run_ids)))
    }


def release(session: Session, hashes: Collection[str]) -> None:
    """Deletes those of these contents that nothing refers to any more."""
    for batch in batches(list(hashes)):
        unused = (
            col(FilePiece.sha256).not_in(select(table.sha256).where(col(table.sha256).in_(batch))) for table in _HOLDERS
        )
        session.exec(delete(FilePiece).where(col(FilePiece.sha256).in_(batch), *unused))
