"""Writes an uploaded training into the run that it was matched to."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from sqlmodel import Session

from ..analysis.report import status_of
from ..domain.config import MODEL_PREFIX, flatten_config
from ..domain.history import Status, TrainerState
from ..domain.limits import MAX_STEP, Limits
from ..store import branches, checkpoints, config, logs, notices, originals, runs
from ..store.tables import Branch, Run
from .labelling import label
from .matching import Match
from .preparing import PreparedState, PreparedTraining
from .reading import StateFile
from .request import Labels, Outcome
from .resuming import abandon_after, take_back_tails
from .reviewing import review
from .saving_logs import merge, save_log, save_report


def start_run(session: Session, project_id: int, training: PreparedTraining, fork: runs.Fork | None) -> Match:
    run = runs.create(session, project_id, training.folder, _placeholder(training))
    if fork is not None:
        runs.set_fork(run, fork)
    return Match(run, branches.create(session, run, origin=None), 0)


def save(session: Session, match: Match, training: PreparedTraining, labels: Labels, limits: Limits) -> Outcome:
    run = match.run
    before = run.model_dump_json(exclude={"sparkline"})
    outcome = Outcome.UNCHANGED
    if training.state is not None:
        outcome = _save_state(session, match, training.state, training.arguments, labels.origin)
    stored_curves = training.state.report.curves if training.state and outcome is not Outcome.UNCHANGED else None
    branch = branches.get(session, run) if outcome is Outcome.RESUMED else match.branch
    branch.origin = branch.origin or labels.origin
    if _save_the_rest(session, run, branch, training) and outcome is Outcome.UNCHANGED:
        outcome = Outcome.EXTENDED
    if outcome is not Outcome.UNCHANGED and merge(session, run, limits):
        outcome = Outcome.RESUMED
    tagged = label(session, run, labels, training.derived_name, training.folder)
    if tagged or outcome is not Outcome.UNCHANGED or run.model_dump_json(exclude={"sparkline"}) != before:
        # Logs in other formats add points of their own.
        review(session, run, None if logs.of_run(session, run) else stored_curves)
        runs.mark_changed(run)
    return outcome


def _placeholder(training: PreparedTraining) -> str:
    if training.state is None:
        return "checkpoints" if training.weights and not training.logs else "run"
    planned = training.state.file.state.max_steps
    return f"{planned:,}-step run" if planned and planned <= MAX_STEP else "run"


def _save_state(
    session: Session, match: Match, prepared: PreparedState, arguments: dict[str, Any], origin: str | None
) -> Outcome:
    run, branch = match.run, match.branch
    state = prepared.file.state
    if branch.arguments is not None and match.shared == len(state.history):
        ended_since = state.step == run.step and prepared.report.status.has_ended > Status(run.status).has_ended
        # A bare list of entries came first, and this is its state file.
        tells_more = len(state.history) == branch.end and bool(state.arguments) and not branch.arguments
        if branch.number == branches.CURRENT and (state.step > run.step or ended_since or tells_more):
            _save_progress(session, run, branch, prepared, arguments)
        elif (
            branch.number == branches.CURRENT and match.shared and not originals.has_history(session, run, match.shared)
        ):
            # Its entries came from a job.
            originals.keep_history(session, run, prepared.original, prepared.file.fingerprints)
        return Outcome.UNCHANGED

    outcome = Outcome.EXTENDED
    if match.shared < branch.end:
        branch = _resume(session, match, prepared.file)
        outcome = Outcome.RESUMED
    branch.origin = origin or branch.origin
    _save_points(session, run, branch, prepared)
    _save_progress(session, run, branch, prepared, arguments)
    return outcome


def _resume(session: Session, match: Match, file: StateFile) -> Branch:
    """Abandons the current branch's end, and returns the new current branch."""
    run, old = match.run, match.branch
    step = int(file.state.history.steps[match.shared - 1])
    _, *tails = branches.of_run(session, run)
    current = abandon_after(session, run, old, match.shared, step)
    take_back_tails(session, run, tails, file.fingerprints)
    return current


def _save_points(session: Session, run: Run, branch: Branch, prepared: PreparedState) -> None:
    fingerprints = prepared.file.fingerprints
    branches.write(session, branch, fingerprints, prepared.chunks)
    run.first_fingerprint = int(fingerprints[0]) if len(fingerprints) else None
    save_report(session, run, prepared.report, prepared.sparkline)


def _save_progress(
    session: Session, run: Run, branch: Branch, prepared: PreparedState, arguments: dict[str, Any]
) -> None:
    state = prepared.file.state
    if state.step > run.step and run.status in (Status.LOST, Status.FAILED):
        # It went on without its job.
        run.status = Status.PARTIAL
    run.step = state.step
    save_arguments(session, run, branch, state, arguments)
    notices.set_status(session, run, status_of(run.step, run.max_steps, has_ended=prepared.report.status.has_ended))
    if len(state.history):
        originals.keep_history(session, run, prepared.original, prepared.file.fingerprints)
    else:
        originals.keep_once(session, run, prepared.original)


def save_arguments(
    session: Session, run: Run, branch: Branch, state: TrainerState, arguments: Mapping[str, Any]
) -> None:
    """What the state does not tell, as a bare list of entries does not, stays as it was."""
    run.epoch = state.epoch
    run.max_steps = run.max_steps if state.max_steps is None else state.max_steps
    branch.arguments = {**(branch.arguments or {}), **arguments}
    if state.arguments:
        config.replace(session, run, "trainer_state", state.arguments)
    if state.arguments or state.best.value is not None:
        run.best_metric, run.best_checkpoint, run.best_step, run.best_as_of = astuple(state.best)


def _save_the_rest(session: Session, run: Run, branch: Branch, training: PreparedTraining) -> bool:
    """Whether it changed anything. The settings and results of an abandoned branch are not the run's."""
    for original in training.attachments:
        originals.keep_once(session, run, original)
        if original.digest in training.manifest_digests and any(one.place for one in training.weights):
            # A watcher sends one for each save, and the ledger has all that they said.
            originals.drop_earlier_copies(session, run, original)
    changes = [save_log(session, run, log) for log in training.logs]
    if training.weights:
        changes.append(_save_weights(session, run, branch, training))
    if branch.number == branches.CURRENT:
        changes += [config.replace(session, run, source, values) for source, values in training.configs.items()]
        results = run.results | dict(training.results)
        changes.append(repr(results) != repr(run.results))
        run.results = results
        run.saved_steps = sorted({*run.saved_steps, *training.saved_steps})
    return any(changes)


def _save_weights(session: Session, run: Run, branch: Branch, training: PreparedTraining) -> bool:
    if not checkpoints.add(session, run, training.weights, branch):
        return False
    ledger = checkpoints.ledger_of(session, run)
    configs = [record["config"] for record in (*ledger.checkpoints, ledger.final) if record and record.get("config")]
    if configs:
        config.replace(session, run, "manifest", flatten_config(configs[-1], MODEL_PREFIX))
    if branch.arguments is None and run.main_curve is None and ledger.checkpoints:
        run.step = ledger.checkpoints[-1]["step"]
    return True
