"""Where the points of MLflow's many small calls wait.

A call with nothing but further points is acknowledged once they are on disk. They join their curves a moment later,
or as soon as somebody looks, together with those of the calls after it.
"""

import logging
import math
import time
from contextlib import suppress

from ..domain.access import OWNER, Caller
from ..domain.errors import UnavailableError
from ..domain.limits import Limits
from ..formats.mlflow_points import Logged
from ..store.database import Database
from ..store.runs import mlflow
from ..store.tables import MlflowRun, Run
from .mlflow import Tracking

# Waiting points have passed the limits already.
_NO_LIMITS = Limits(metrics=2**62)
_SECONDS_AT_ONCE = 0.1
_log = logging.getLogger("trainboard")


class Inbox:
    """The points that wait. There is one for each server process."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # While the two are equal, a page needs no query. Other processes' points are found by the chore.
        self._last_taken = self._last_emptied = object()

    def take(self, caller: Caller, key: str, points: Logged) -> bool:
        """False if these points need the run's whole attention."""
        if points.steps.min() < 0:
            return False
        with self._database.writing_runs(caller) as session:
            is_taken = mlflow.let_wait(session, key, points.names, points.pack())
        self._last_taken = object()
        return is_taken

    def before_a_look(self, run_id: str | None) -> None:
        """A page is worth a short wait for the newest points, above all for those of its own run."""
        if self._last_taken is not self._last_emptied:
            with suppress(UnavailableError):
                self.empty(first=run_id, seconds=_SECONDS_AT_ONCE)

    def empty(self, *, first: str | None = None, seconds: float = math.inf) -> bool:
        """Returns whether some are left."""
        deadline, last_taken = time.monotonic() + seconds, self._last_taken
        with self._database.reading(OWNER) as session:
            waiting = sorted(mlflow.with_waiting_points(session), key=lambda ids: first not in ids)
        for number, (run_id, _, _) in enumerate(waiting):
            if number and time.monotonic() > deadline:
                return True
            self._fold(run_id)
        self._last_emptied = last_taken
        return False

    def __call__(self) -> bool:
        return self.empty(seconds=_SECONDS_AT_ONCE)

    def _fold(self, run_id: int) -> None:
        try:
            with self._database.writing_runs(OWNER) as session:
                run, record = session.get(Run, run_id), session.get(MlflowRun, run_id)
                if run and record:
                    Tracking(session, run, record, _NO_LIMITS).log()
        except UnavailableError:
            raise
        except Exception:
            _log.exception("A run's waiting points could not join its curves. They are kept, and tried again.")
