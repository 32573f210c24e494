"""What all live jobs share, whichever protocol they speak."""

import numpy as np
from sqlmodel import Session

from ..analysis.curves.clock import seconds_left, thinned
from ..analysis.curves.logs import fingerprints_of, log_of
from ..analysis.curves.summary import summary_entries_after
from ..domain.logs import Entries, Log
from ..domain.runs import Status
from ..domain.series import NO_POINTS, Floats, Points
from ..domain.sources import Kind, Source
from ..store.runs import curves
from ..store.series import codec
from ..store.tables import Curve, Job, Run


def register(session: Session, job: Job, run: Run, source: Source) -> None:
    """Once the run has taken its source."""
    job.source_id, job.clock_offset = source.id, float(_clock_of(curves.of_run(session, run)).values.max(initial=0))
    session.add(job)
    session.flush()


def next_log(entries: Entries, times: Floats | None, job: Job, source: Source, start: int, previous: int) -> Log:
    """Of entries that follow `start` others, the last of which has the fingerprint `previous`."""
    closing = np.zeros(len(entries), np.bool_)
    if len(entries) and (source.kind is Kind.TRAINER or source.tracker):
        closing = summary_entries_after(entries, was_closed=job.is_closed)
        job.is_closed = bool(closing[-1])
    return log_of(entries, closing, fingerprints_of(entries, start, previous), times)


def keep_time(job: Job, run: Run, curve: Curve, readings: Points) -> None:
    """The readings are the seconds since the job's start, by step."""
    if len(readings):
        clock = thinned(Points.join([_clock_of(curve), Points(readings.steps, readings.values + job.clock_offset)]))
        curve.clock = codec.pack_points(clock)
        if run.status == Status.RUNNING:
            run.seconds_left = seconds_left(clock[clock.values > job.clock_offset], run.step, run.max_steps)


def extend_clock(curve: Curve, readings: Points) -> None:
    """The readings are the seconds since the clock's last."""
    if len(clock := _clock_of(curve)):
        later = Points(readings.steps, readings.values + clock.values[-1])[np.isfinite(readings.values)]
        curve.clock = codec.pack_points(thinned(Points.join([clock, later])))


def _clock_of(curve: Curve) -> Points:
    return NO_POINTS if curve.clock is None else codec.unpack_points(curve.clock)
