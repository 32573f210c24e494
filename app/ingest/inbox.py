"""Where points wait: those of MLflow's many small calls, and those of live jobs while they crowd the server.

They are acknowledged once they are on disk. They join their curves a moment later, or as soon as somebody looks,
together with those of the calls after them.
"""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from ..domain.access import OWNER
from ..domain.errors import GoneError, UnavailableError
from ..domain.limits import Limits
from ..store.database import Database
from ..store.runs import waiting
from ..store.tables import MlflowRun, Run

# Waiting points have passed the limits already.
_NO_LIMITS = Limits(metrics=2**62)
_SECONDS_AT_ONCE = 0.1
_SECONDS_FOR_A_LOOK = 0.05
_log = logging.getLogger("trainboard")


class Inbox:
    """There is one for each server process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # While the two are equal, a page needs no query. Other processes' points are found by the chore.
        self._last_taken = self._last_emptied = object()

    def note_arrival(self) -> None:
        self._last_taken = object()

    @property
    def has_news(self) -> bool:
        return self._last_taken is not self._last_emptied

    def before_a_look(self, run_ids: Sequence[str]) -> None:
        """A page is worth a short wait for the newest points of its runs, or else for those that waited longest."""
        if self.has_news:
            with suppress(UnavailableError):
                self.empty(run_ids or None, seconds=_SECONDS_FOR_A_LOOK)

    def empty(
        self, run_ids: Sequence[str] | None = None, *, mlflow_key: str | None = None, seconds: float = math.inf
    ) -> bool:
        """Returns whether time ran out."""
        deadline, last_taken = time.monotonic() + seconds, self._last_taken
        with self._database.reading(OWNER) as session:
            senders = waiting.senders(session, run_ids, mlflow_key)
        for number, sender in enumerate(senders):
            if number and time.monotonic() > deadline:
                return True
            self._fold(sender)
        if run_ids is None and mlflow_key is None:
            self._last_emptied = last_taken
        return False

    def __call__(self) -> bool:
        return self.empty(seconds=_SECONDS_AT_ONCE)

    def _fold(self, sender: waiting.Sender) -> None:
        from .live import catch_up
        from .mlflow import Tracking

        try:
            if sender.job_key is not None:
                with suppress(GoneError):
                    catch_up(self._database, sender.job_key, _NO_LIMITS)
                return
            with self._database.writing_runs(OWNER) as session:
                run, record = session.get(Run, sender.run_id), session.get(MlflowRun, sender.run_id)
                if run and record:
                    Tracking(session, run, record, _NO_LIMITS).log()
        except UnavailableError:
            raise
        except Exception:
            _log.exception("A run's waiting points could not join its curves. They are kept, and tried again.")
