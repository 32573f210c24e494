"""Drops the pieces of files whose server died while they were being streamed."""

from ..domain.access import OWNER
from ..store.database import Database
from ..store.files import streams


def tidy_files(database: Database) -> bool:
    with database.reading(OWNER) as session:
        if not streams.given_up(session):
            return False
    with database.writing(OWNER) as session:
        streams.drop_given_up(session)
    return False
