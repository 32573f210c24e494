"""Starts a job: gives it a new run, or takes its run back to the checkpoint that it resumes from."""

import numpy as np
from sqlmodel import Session

from ..analysis.fingerprints import fingerprints_of
from ..domain.errors import ConflictError
from ..domain.history import History
from ..domain.limits import Limits
from ..ingest.labelling import label
from ..ingest.paths import UploadedPath, derive_name
from ..ingest.request import Outcome
from ..ingest.resuming import take_back_tails
from ..store import branches, chunks, codec, config, fingerprints, jobs, notices, projects, runs
from ..store.runs import Fork
from ..store.tables import Branch, Job, Run
from .appending import append
from .delivery import Reading, Start, config_of
from .recognising import Relative, relatives_of, resumed_run, run_that_came_first
from .rewinding import rewind


def start_job(
    session: Session, key: str, start: Start, restored: History, opening: Reading, limits: Limits, *, is_alive: bool
) -> tuple[Job, Run]:
    start = start.model_copy(update={"config": config_of(start, limits)})
    labels = start.labels
    run = None if labels.run is None else runs.get(session, labels.run)
    project_id = run.project_id if run else projects.for_upload(session, labels.project).id
    is_resume = len(restored) > 0 or start.resume_step is not None or run is not None
    relatives = (
        relatives_of(session, project_id, restored if is_resume else opening.history) if start.is_trainer else []
    )
    if is_resume:
        run = run or resumed_run(session, project_id, start, restored, relatives, opening)
    else:
        run = run_that_came_first(session, start, opening, relatives)

    outcome = Outcome.CREATED if run is None else Outcome.RESUMED if is_resume else Outcome.EXTENDED
    if run is None:
        run = _new_run(session, project_id, start, restored, relatives)
    job = jobs.create(session, run, key, start.place, start.started_at, is_resume=is_resume)
    job.outcome, job.is_trainer = outcome, start.is_trainer
    current = branches.get(session, run)
    if outcome is Outcome.RESUMED and (is_alive or not _holds_already(session, current, restored, opening.history)):
        current = _take_over(session, job, run, current, start, restored)
    job.branch_id = current.id
    append(session, job, run, current, restored, limits, may_resume=True)

    if not job.is_superseded:
        current.origin = labels.origin or current.origin
        current.arguments = current.arguments or {}
        run.max_steps = start.max_steps or run.max_steps
        run.step = max(run.step, start.resume_step or 0)
        if start.config:
            config.replace(session, run, "job", start.config)
    if is_resume and (step := start.resume_step or run.step):
        run.resumed_at = sorted({*run.resumed_at, step})
    name = start.folder and derive_name(UploadedPath.parse(f"{start.folder}/trainer_state.json"))
    label(session, run, labels, name, start.folder)
    run.trashed_at = None
    runs.mark_changed(run)
    return job, run


def _new_run(session: Session, project_id: int, start: Start, restored: History, relatives: list[Relative]) -> Run:
    run = runs.create(session, project_id, start.folder, "run")
    branches.create(session, run, origin=None)
    if len(restored) and (parent := next((one for one in relatives if one.is_proven), None)):
        runs.set_fork(run, Fork(parent.run, int(restored.steps[parent.shared - 1])))
    return run


def _holds_already(session: Session, current: Branch, restored: History, opening: History) -> bool:
    """A spool can arrive after the state file that its job went on to write."""
    if not len(restored) or not len(opening):
        return False
    own = fingerprints_of(opening, len(restored), int(fingerprints_of(restored)[-1]))
    return 0 < fingerprints.held(session, current, len(restored), own) == min(len(own), current.end - len(restored))


def _take_over(session: Session, job: Job, run: Run, current: Branch, start: Start, restored: History) -> Branch:
    """Abandons what the run logged after the job's checkpoint, and returns the current branch."""
    if len(restored):
        own = fingerprints_of(restored)
        kept = fingerprints.shared_entries(session, current, own)
        if current.end and not kept:
            raise ConflictError(
                f"The checkpoint has no entry in common with run {run.public_id}; leave out the run's id."
            )
        step = start.resume_step if kept == len(own) and start.resume_step else int(restored.steps[max(kept, 1) - 1])
    else:
        step = run.step if start.resume_step is None else start.resume_step
        kept = _entries_up_to(session, current, step) if step < run.step else current.end
        job.position, job.fingerprint = kept, fingerprints.before(session, current, kept) or 0
    if job.is_superseded:
        return current
    if kept < current.end:
        current = rewind(session, run, current, kept, step)
    if len(restored):
        take_back_tails(session, run, branches.of_run(session, run)[1:], own)
    run.step, run.best_as_of = step, min(run.best_as_of, step)
    if current.clock is not None:
        job.clock_offset = float(np.max(codec.unpack_points(current.clock).values))
    notices.forget_endings(session, run)
    return current


def _entries_up_to(session: Session, branch: Branch, step: int) -> int:
    stored = (series for part in chunks.read_both(session, branch.id) for series in part.values())
    later = (series.positions[(series.steps > step) & (series.positions >= 0)] for series in stored)
    return min((int(positions.min()) for positions in later if len(positions)), default=branch.end)
