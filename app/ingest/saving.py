"""Writes an uploaded training into the run that it was matched to."""

import math

from sqlmodel import Session

from ..domain.config import MODEL_PREFIX, flatten_config
from ..domain.history import Status
from ..domain.limits import MAX_STEP
from ..store import branches, checkpoints, config, metrics, originals, runs
from ..store.tables import Branch, NameSource, Run
from .matching import Match
from .preparing import PreparedState, PreparedTraining
from .reading import StateFile
from .request import Labels, Outcome


def start_run(session: Session, project_id: int, training: PreparedTraining, fork: runs.Fork | None) -> Match:
    run = runs.create(session, project_id, training.folder, _placeholder(training))
    if fork is not None:
        run.forked_from_id, run.forked_at_step = fork.parent.id, fork.step
    return Match(run, branches.create(session, run, origin=None), 0)


def save(session: Session, match: Match, training: PreparedTraining, labels: Labels) -> Outcome:
    run = match.run
    before = run.model_dump_json(exclude={"sparkline"})
    outcome = Outcome.UNCHANGED
    if training.state is not None:
        outcome = _save_state(session, match, training.state, labels.origin)
    branch = branches.get(session, run) if outcome is Outcome.RESUMED else match.branch
    branch.origin = branch.origin or labels.origin
    if training.weights and _save_weights(session, run, branch, training) and outcome is Outcome.UNCHANGED:
        outcome = Outcome.EXTENDED
    _label(run, training, labels)
    tagged = runs.add_tags(session, run, labels.tags)
    if tagged or outcome is not Outcome.UNCHANGED or run.model_dump_json(exclude={"sparkline"}) != before:
        runs.mark_changed(run)
    return outcome


def _placeholder(training: PreparedTraining) -> str:
    if training.state is None:
        return "checkpoints"
    planned = training.state.file.state.max_steps
    return f"{planned:,}-step run" if planned and planned <= MAX_STEP else "run"


def _save_state(session: Session, match: Match, prepared: PreparedState, origin: str | None) -> Outcome:
    run, branch = match.run, match.branch
    state = prepared.file.state
    if branch.arguments is not None and match.shared == len(state.history):
        ended_since = state.step == run.step and run.status == Status.PARTIAL != prepared.report.status
        if branch.number == branches.CURRENT and (state.step > run.step or ended_since):
            _save_progress(session, run, branch, prepared)
        return Outcome.UNCHANGED

    outcome = Outcome.EXTENDED
    if match.shared < branch.end:
        branch = _resume(session, match, prepared.file)
        outcome = Outcome.RESUMED
    branch.origin = origin or branch.origin
    _save_points(session, run, branch, prepared)
    _save_progress(session, run, branch, prepared)
    return outcome


def _resume(session: Session, match: Match, file: StateFile) -> Branch:
    """Abandons the current branch's end, and returns the new current branch."""
    run, old = match.run, match.branch
    step = int(file.state.history.steps[match.shared - 1])
    _, *tails = branches.of_run(session, run)
    branches.abandon(session, run, old, match.shared, step)
    checkpoints.abandon_after(session, run, step, old.number)
    for tail in tails:
        if branches.shared_entries(session, tail, file.fingerprints) == tail.end:
            checkpoints.take_back(session, run, tail.number)
            session.delete(tail)
    return branches.create(session, run, old.origin)


def _save_points(session: Session, run: Run, branch: Branch, prepared: PreparedState) -> None:
    report, fingerprints = prepared.report, prepared.file.fingerprints
    branches.write(session, branch, fingerprints, prepared.chunks)
    metrics.replace(session, run, report.metrics)
    run.first_fingerprint = int(fingerprints[0]) if len(fingerprints) else None
    run.summary = {name: float(report.summaries[name].values[-1]) for name in sorted(report.summaries)}
    run.main_curve, run.main_evaluation = report.main_curve, report.main_evaluation
    run.sparkline = prepared.sparkline


def _save_progress(session: Session, run: Run, branch: Branch, prepared: PreparedState) -> None:
    state = prepared.file.state
    run.step, run.max_steps, run.epoch = state.step, state.max_steps, state.epoch
    run.status = prepared.report.status
    run.best_metric = state.best_metric if math.isfinite(state.best_metric or 0) else None
    run.best_checkpoint = state.best_checkpoint
    branch.arguments = dict(state.arguments)
    config.replace_arguments(session, run, state.arguments)
    if len(state.history):
        originals.keep_history(session, run, prepared.original, prepared.file.fingerprints)
    else:
        originals.keep_once(session, run, prepared.original)


def _save_weights(session: Session, run: Run, branch: Branch, training: PreparedTraining) -> bool:
    for manifest in training.manifests:
        originals.keep_once(session, run, manifest)
    if not checkpoints.add(session, run, training.weights, branch):
        return False
    ledger = checkpoints.ledger_of(session, run)
    configs = [record["config"] for record in (*ledger.checkpoints, ledger.final) if record and record.get("config")]
    if configs:
        config.replace_model_config(session, run, flatten_config(configs[-1], MODEL_PREFIX))
    if branch.arguments is None and ledger.checkpoints:
        run.step = ledger.checkpoints[-1]["step"]
    return True


def _label(run: Run, training: PreparedTraining, labels: Labels) -> None:
    for name, source in ((labels.name, NameSource.GIVEN), (training.derived_name, NameSource.DERIVED)):
        if name is not None and source > run.name_source:
            run.name, run.name_source = name, source
    # Added to, never overwritten: an upload cannot know what was written there since.
    if f"\n\n{labels.notes}\n\n" not in f"\n\n{run.notes}\n\n":
        run.notes = f"{run.notes}\n\n{labels.notes}".strip()
    run.source_url = labels.source_url or run.source_url
    run.folder = run.folder or training.folder
    run.trashed_at = None
