"""Adds a job's entries to its run, at a cost that does not depend on the run's length."""

from collections.abc import Mapping

from sqlmodel import Session

from ..analysis.fingerprints import fingerprints_of
from ..analysis.headline import main_curve, main_evaluation
from ..analysis.reducing import extend_sparkline
from ..analysis.report import report_of, split
from ..analysis.statistics import extended, may_mask_nan, natural_direction, statistics_under
from ..analysis.summary import summary_entries_after
from ..domain.history import History, Status
from ..domain.limits import Limits
from ..domain.metrics import Statistics
from ..domain.series import Series
from ..ingest.preparing import pack_sparkline
from ..ingest.saving_logs import save_report
from ..store import branches, chunks, codec, fingerprints, fragments, metrics
from ..store.curves import LazyCurves
from ..store.tables import Branch, Job, Run
from .rewinding import rewind


def append(
    session: Session, job: Job, run: Run, current: Branch, history: History, limits: Limits, *, may_resume: bool
) -> Branch:
    """Entries that an upload or another job has brought already are passed over. Returns the current branch."""
    if not len(history):
        return current
    own = fingerprints_of(history, job.position, job.fingerprint)
    closing = summary_entries_after(history, was_closed=job.is_closed) & job.is_trainer
    last = current if job.branch_id in (None, current.id) else session.get_one(Branch, job.branch_id)
    held = fingerprints.held(session, current, job.position, own)
    if last is not current:
        held = max(held, fingerprints.held(session, last, job.position, own))
    position, previous = job.position + held, int(own[held - 1]) if held else job.fingerprint
    job.position, job.fingerprint, job.is_closed = job.position + len(own), int(own[-1]), bool(closing[-1])
    if held == len(own):
        return current

    target = _target(session, job, run, current, last, position, previous, int(history.steps[held]), may_resume)
    job.branch_id = target.id
    curves, summaries = (_from(part, held, position - held) for part in split(history, closing))
    fingerprints.append(session, target, own[held:])
    lasts = fragments.append(session, target.id, curves, in_summary=False)
    fragments.append(session, target.id, summaries, in_summary=True)
    if target.number != branches.CURRENT:
        return current
    if not position:
        run.first_fingerprint = int(own[0])
    if summaries:
        _work_out_again(session, run, target, limits)
    else:
        _extend_statistics(session, run, target, curves, lasts, limits)
    return target


def _target(
    session: Session,
    job: Job,
    run: Run,
    current: Branch,
    last: Branch,
    position: int,
    previous: int,
    next_step: int,
    may_resume: bool,
) -> Branch:
    """The run follows its latest job. What an earlier one sends late, beyond the checkpoint, goes to a tail."""

    def reaches(branch: Branch) -> bool:
        return fingerprints.before(session, branch, position) == previous

    if not job.is_superseded and reaches(current):
        if current.end == position:
            return current
        if may_resume:
            return rewind(session, run, current, position, _step_before(session, current, position, next_step))
    if last is not current and last.end == position and reaches(last):
        return last
    return branches.create_tail(session, run, position, _step_before(session, current, position, next_step))


def _step_before(session: Session, current: Branch, position: int, next_step: int) -> int:
    stored = chunks.read_all(session, current.id, in_summary=False).values()
    earlier = (
        one.steps[(one.positions >= 0) & (one.positions < position) & (one.steps <= next_step)] for one in stored
    )
    return max((int(steps.max(initial=0)) for steps in earlier), default=0)


def _from(series: Mapping[str, Series], first: int, offset: int) -> dict[str, Series]:
    parts = ((name, one[one.positions >= first] if first else one) for name, one in series.items())
    return {name: Series(part.steps, part.values, part.positions + offset) for name, part in parts if len(part)}


def _work_out_again(session: Session, run: Run, branch: Branch, limits: Limits) -> None:
    """Once or twice in a run, at its end."""
    curves, summaries = chunks.read_both(session, branch.id)
    limits.check_metrics(len({*curves, *summaries}))
    report = report_of(curves, summaries, Status(run.status))
    save_report(session, run, report, pack_sparkline(report))


def _extend_statistics(
    session: Session, run: Run, branch: Branch, new: Mapping[str, Series], lasts: Mapping[str, float], limits: Limits
) -> None:
    known = metrics.of_runs(session, [run])[run.id]
    names = {*new, *(name for name, found in known.items() if found.count)}
    limits.check_metrics(len({*known, *new}))
    whole = LazyCurves(session, branch.id, names)
    changed: dict[str, Statistics] = {}
    for name, points in new.items():
        direction = known[name].direction if name in known else natural_direction(name, names)
        changed[name] = extended(known.get(name), points, direction, lasts[name])
    if (loss := changed.get("loss", known.get("loss"))) and loss.count and "loss" not in run.corrected_directions:
        direction = natural_direction("loss", names)
        if direction is not loss.direction or may_mask_nan(known.get("loss"), loss, new):
            changed["loss"] = statistics_under(direction, "loss", loss, whole, run.step)
    metrics.update(session, run, changed)

    drawn = run.main_curve
    if any(name not in known or not known[name].count for name in new):
        run.main_curve = main_curve(known | changed)
        run.main_evaluation = run.main_evaluation or main_evaluation(known | changed)
    if run.main_curve is not None and run.main_curve in new:
        sparkline = codec.unpack_points(run.sparkline) if run.sparkline and drawn == run.main_curve else None
        run.sparkline = codec.pack_points(extend_sparkline(sparkline, new[run.main_curve]))
