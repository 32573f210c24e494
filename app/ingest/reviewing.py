"""Settles a stored run's main evaluation and directions, and puts it through the rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlmodel import Session

from ..analysis.agreement import Curves
from ..analysis.findings.rules import diagnose, edition
from ..analysis.findings.subject import Subject
from ..analysis.headline import main_evaluation
from ..analysis.saves import existing_steps
from ..analysis.statistics import natural_direction, statistics_under
from ..analysis.trainers_pick import trainers_pick
from ..domain.findings import Diagnosis, Kind, Severity
from ..domain.history import Status, TrainersBest
from ..domain.metrics import Direction, Statistics, is_evaluation
from ..store import branches, checkpoints, config, findings, metrics, notices
from ..store.curves import LazyCurves
from ..store.tables import Run
from .resuming import resumed_steps


def subject_of(session: Session, run: Run, at_hand: Curves | None = None) -> Subject:
    """The curves `at_hand` are those that were just stored, and need not be read back."""
    current, *tails = branches.of_run(session, run)
    statistics = metrics.of_runs(session, [run])[run.id]
    curves = LazyCurves(session, current.id, [name for name, found in statistics.items() if found.count], at_hand)
    settings = config.of_runs(session, [run])[run.id]
    ledger = checkpoints.ledger_of(session, run)
    best = TrainersBest(run.best_metric, run.best_checkpoint, run.best_step, run.best_as_of)
    pick = trainers_pick(best, statistics, curves, settings)
    joins = {run.forked_at_step, *resumed_steps(run, tails)}
    return Subject(
        curves,
        statistics,
        run.main_curve,
        run.main_evaluation,
        run.step,
        run.max_steps,
        run.summary,
        settings,
        joins=sorted(step for step in joins if step is not None),
        ledger=ledger,
        existing=existing_steps(ledger.checkpoints, run.saved_steps, pick.checkpoint, settings),
        trainers_pick=pick,
    )


@dataclass(frozen=True)
class Judgement:
    # The metrics whose direction is now another.
    redirected: Mapping[str, Statistics]
    main_evaluation: str | None
    diagnosis: Diagnosis


def review(session: Session, run: Run, at_hand: Curves | None = None) -> bool:
    """Whether that changed what the run shows."""
    return record(session, run, judge(session, run, at_hand))


def judge(session: Session, run: Run, at_hand: Curves | None = None) -> Judgement:
    """It only reads, so it needs no write lock."""
    subject = subject_of(session, run, at_hand)
    redirected = _redirected(subject, run.corrected_directions)
    statistics = {**subject.metrics, **redirected}
    corrected = run.corrected_evaluation if run.corrected_evaluation in statistics else None
    main = corrected or main_evaluation(statistics, subject.trainers_pick.metric)
    return Judgement(redirected, main, _diagnose(run, replace(subject, metrics=statistics, main_evaluation=main)))


def record(session: Session, run: Run, judgement: Judgement) -> bool:
    metrics.update(session, run, judgement.redirected)
    # What new rules find in an old run is no news to a webhook.
    if run.reviewed_with in (None, edition()):
        for finding in (one for one in judgement.diagnosis.findings if one.severity is Severity.ERROR):
            notices.of_error(session, run, finding)
    is_news = findings.replace(session, run, judgement.diagnosis) or run.main_evaluation != judgement.main_evaluation
    run.main_evaluation, run.reviewed_with = judgement.main_evaluation, edition()
    return is_news or bool(judgement.redirected)


def diagnosis_of(session: Session, run: Run) -> Diagnosis:
    """By today's rules and on all its points, also while the run still waits for its review."""
    return findings.of_run(session, run) if run.reviewed_with == edition() else _diagnose(run, subject_of(session, run))


def _diagnose(run: Run, subject: Subject) -> Diagnosis:
    found = diagnose(subject)
    if run.status != Status.RUNNING:
        return found
    # "Train for longer" is no advice to a job that is doing so.
    return replace(found, findings=[one for one in found.findings if one.kind is not Kind.STILL_IMPROVING])


def _redirected(subject: Subject, corrections: Mapping[str, str]) -> dict[str, Statistics]:
    """A name that tells its direction outranks the Trainer, which by default takes even CER as higher-is-better."""
    pick, changed = subject.trainers_pick, {}
    for name, found in subject.metrics.items():
        if name in corrections:
            direction: Direction | None = Direction(corrections[name])
        elif is_evaluation(name) or name == subject.main_evaluation:
            direction = natural_direction(name, subject.curves) or (pick.direction if name == pick.metric else None)
        else:
            continue
        if direction is not found.direction:
            changed[name] = statistics_under(direction, name, found, subject.curves, subject.step)
    return changed
