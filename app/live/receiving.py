"""Takes a job's batches, each exactly once. The count of batches is committed with their points."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session

from ..analysis.pace import extend_clock, seconds_left
from ..analysis.report import status_of
from ..domain.access import Caller
from ..domain.history import Status
from ..domain.limits import Limits
from ..ingest.request import Outcome
from ..ingest.reviewing import review
from ..ingest.saving import save_arguments
from ..ingest.saving_logs import merge
from ..store import branches, codec, fragments, jobs, notices, runs
from ..store.database import Database
from ..store.tables import Branch, Job, Run, now
from .appending import append
from .delivery import Batch, Delivery, Reading, read_batches, read_history
from .starting import start_job


@dataclass(frozen=True)
class Acknowledgement:
    # None if the server does not know the job, and needs its start.
    run: Run | None
    outcome: Outcome | None
    received: int


def receive(database: Database, caller: Caller, delivery: Delivery, limits: Limits) -> Acknowledgement:
    """Returns only after the commit."""
    reading = read_batches(delivery.batches, limits)
    restored = read_history(delivery.start.history, limits) if delivery.start else None
    with database.writing(caller) as session:
        found = jobs.find(session, delivery.job)
        if found is None:
            if delivery.start is None or restored is None or delivery.first:
                return Acknowledgement(None, None, 0)
            found = start_job(
                session, delivery.job, delivery.start, restored, reading, limits, is_alive=bool(delivery.is_alive)
            )
        job, run = found
        known = job.batches - delivery.first
        batches = delivery.batches[known:] if known >= 0 else []
        if len(batches) < len(delivery.batches):
            # Only after a reply was lost.
            reading = read_batches(batches, limits)
        _take(session, job, run, batches, reading, limits, is_alive=delivery.is_alive)
        return Acknowledgement(run, Outcome(job.outcome), job.batches)


def _take(
    session: Session,
    job: Job,
    run: Run,
    batches: Sequence[Batch],
    reading: Reading,
    limits: Limits,
    *,
    is_alive: bool | None,
) -> None:
    before = run.status, run.step
    current, has_logs = branches.with_logs(session, run)
    current = append(session, job, run, current, reading.history, limits, may_resume=bool(is_alive))
    job.batches += len(batches)
    job.ending = next((batch.ending for batch in reversed(batches) if batch.ending), job.ending)
    if not job.is_superseded and job.branch_id == current.id:
        _note_progress(session, job, run, current, batches, reading)
    if len(reading.history) and (run.results or has_logs):
        merge(session, run, limits)
    if not job.is_superseded and (job.ending or is_alive is not None):
        _note_life(session, job, run, is_alive=bool(is_alive))
    if len(reading.history) or reading.state or before != (run.status, run.step):
        run.reviewed_with = None
        if job.ending:
            fragments.merge_all(session, current.id)
            review(session, run)
        runs.mark_changed(run)


def _note_progress(
    session: Session, job: Job, run: Run, current: Branch, batches: Sequence[Batch], reading: Reading
) -> None:
    told = [batch for batch in batches if batch.step is not None]
    run.step = max([run.step, int(reading.history.steps.max(initial=0)), *(batch.step or 0 for batch in told)])
    if reading.state is not None and reading.state.step >= run.best_as_of:
        save_arguments(session, run, current, reading.state, dict(reading.state.arguments))
    if (epochs := reading.history.series.get("epoch")) and abs(epochs.values[-1]) < 1e300:
        run.epoch = float(epochs.values[-1])
    run.saved_steps = next(
        (sorted(set(one.saved_steps)) for one in reversed(batches) if one.saved_steps), run.saved_steps
    )
    if readings := [(one.step or 0, job.clock_offset + one.seconds) for one in told if one.seconds is not None]:
        clock = extend_clock(None if current.clock is None else codec.unpack_points(current.clock), readings)
        current.clock = codec.pack_points(clock)
        run.seconds_left = seconds_left(clock[clock.values > job.clock_offset], run.step, run.max_steps)


def _note_life(session: Session, job: Job, run: Run, *, is_alive: bool) -> None:
    if job.ending == "ended":
        status = status_of(run.step, run.max_steps, has_ended=True) if run.max_steps else Status.FINISHED
    elif not is_alive and Status(run.status).has_ended:
        # A state file has told how it went on.
        return
    else:
        status = Status.FAILED if job.ending else Status.RUNNING if is_alive else Status.LOST
    run.heard_at, run.seconds_left = (now(), run.seconds_left) if status is Status.RUNNING else (None, None)
    notices.set_status(session, run, status)
