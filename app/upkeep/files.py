"""Looks after stored files: what a dead server left half streamed, and what goes to the bucket or leaves it."""

from datetime import timedelta

from ..domain.access import OWNER
from ..store.database import Database
from ..store.files import moving, streams


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database
        # At the start, what is loose was most likely left by this server's own death. Giving it up early is harmless.
        self._patience = timedelta(0)

    def __call__(self) -> bool:
        with self._database.reading(OWNER) as session:
            has_leftovers = bool(streams.given_up(session))
        if has_leftovers:
            with self._database.writing(OWNER) as session:
                streams.drop_given_up(session)
        if self._database.bucket.url is None:
            return False
        if moving.sweep(self._database, self._patience):
            return True
        self._patience = moving.GIVEN_UP_AFTER
        return moving.move_some(self._database)
