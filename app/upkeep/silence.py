"""Marks the runs whose job has gone silent as lost."""

from datetime import timedelta

from ..domain.access import OWNER
from ..domain.errors import UnavailableError
from ..domain.history import Status
from ..store import notices, overdue, runs
from ..store.database import Database
from ..store.tables import now


class Silence:
    def __init__(self, database: Database, seconds: float) -> None:
        self._database, self._patience = database, timedelta(seconds=seconds)
        # While the server or its database was down, no job could be heard.
        self._listening_since = now()

    def __call__(self) -> bool:
        cutoff = now() - self._patience
        try:
            with self._database.reading(OWNER) as session:
                if self._listening_since > cutoff or not overdue.silent_since(session, cutoff):
                    return False
            with self._database.writing(OWNER) as session:
                for run in overdue.silent_since(session, cutoff):
                    notices.set_status(session, run, Status.LOST)
                    run.reviewed_with = None
                    runs.mark_changed(run)
        except UnavailableError:
            self._listening_since = now()
            raise
        return False
