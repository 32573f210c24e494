"""Stores a run's logs in other formats, and works its curves out again from them and its state file."""

from collections.abc import Sequence

import numpy as np
from sqlmodel import Session

from ..analysis.replaying import Replay, replay
from ..analysis.report import Report, report_of, status_of
from ..analysis.supplementing import add_results, own_points, supplement
from ..domain.history import LogKind, Status
from ..domain.limits import Limits
from ..store import branches, chunks, config, fingerprints, logs, metrics, notices, originals
from ..store.tables import Branch, Run
from .preparing import PreparedLog, pack_clock, prepare_report
from .reading import LogFile


def overlap(session: Session, stored: Branch, file: LogFile) -> tuple[bool, bool]:
    """Whether the stored log holds all of the file, and whether the file holds all of it."""
    shared = fingerprints.shared_entries(session, stored, file.fingerprints)
    length = len(file.fingerprints)
    # A half-written last entry differs from the whole one, and is known by the file that goes on further.
    more_points = _points_in(file) - (stored.arguments or {})["points"]
    is_held = shared == length or (file.log.may_be_cut and shared == length - 1 and more_points < 0)
    return is_held, shared == stored.end or (stored.may_be_cut and shared == stored.end - 1 and more_points > 0)


def _points_in(file: LogFile) -> int:
    return sum(map(len, file.log.history.series.values()))


def save_log(session: Session, run: Run, prepared: PreparedLog) -> bool:
    """Whether it brought anything new."""
    file, branch = prepared.file, None
    for stored in logs.alike(session, run, int(file.fingerprints[0])):
        is_held, continues = overlap(session, stored, file)
        if is_held:
            return False
        branch = stored if continues else branch
    if branch is None:
        branch = logs.create(session, run, file.log.kind, int(file.fingerprints[0]))
    branch.clock, branch.arguments = prepared.clock, {"max_steps": file.log.max_steps, "points": _points_in(file)}
    branch.may_be_cut = file.log.may_be_cut
    if file.log.best_checkpoint and run.best_metric is None:
        run.best_checkpoint = file.log.best_checkpoint
    branches.write(session, branch, file.fingerprints, prepared.chunks)
    originals.keep_log(session, run, prepared.original, branch)
    return True


def save_report(session: Session, run: Run, report: Report, sparkline: bytes | None) -> None:
    metrics.replace(session, run, report.metrics)
    run.summary = {name: float(report.summaries[name].values[-1]) for name in sorted(report.summaries)}
    run.main_curve, run.main_evaluation = report.main_curve, report.main_evaluation
    run.sparkline = sparkline


def merge(session: Session, run: Run, limits: Limits) -> bool:
    """Returns whether a log shows a resume that the run did not have before."""
    stored = logs.of_run(session, run)
    if not stored and not run.results:
        return False
    current, *tails = branches.of_run(session, run)
    curves, summaries = map(own_points, chunks.read_both(session, current.id))
    own_step = max((int(series.steps.max()) for series in (*curves.values(), *summaries.values())), default=-1)
    replays = _replays(session, stored)
    following = supplement(curves, summaries, own_step, replays)
    if following:
        _follow(session, run, current, following)
    add_results(summaries, run.results, run.step)
    limits.check_metrics(len({*curves, *summaries}))
    prepared = prepare_report(report_of(curves, summaries, Status(run.status)))
    chunks.replace(session, current.id, prepared.chunks)
    save_report(session, run, prepared.report, prepared.sparkline)
    current.clock = pack_clock(next((log.clock for log in (*following, *replays) if log.clock is not None), None))
    if current.arguments is None and "epoch" in curves and np.isfinite(curves["epoch"].values[-1]):
        run.epoch = float(curves["epoch"].values[-1])
    return _replace_tails(session, run, tails, following)


def _replays(session: Session, stored: Sequence[Branch]) -> list[Replay]:
    """The more exact formats first: 64-bit text before an event file's 32 bits, and a spreadsheet last."""
    loaded = [logs.load(session, branch) for branch in reversed(stored)]
    sessions = [log for log in loaded if log.kind is LogKind.SESSIONS]
    appended, tables = ([[log] for log in loaded if log.kind is kind] for kind in (LogKind.APPENDED, LogKind.TABLE))
    return [replay(files) for files in (*appended, sessions, *tables) if files]


def _follow(session: Session, run: Run, current: Branch, following: Sequence[Replay]) -> None:
    """A log runs ahead of the last checkpoint, and so of the state file."""
    last = following[-1]
    has_state = current.arguments is not None
    is_closed = any(log.is_closed for log in following if log.last_step == last.last_step)
    if has_state and last.last_step <= run.step and not (is_closed and not Status(run.status).has_ended):
        return
    run.step = max(run.step, last.last_step) if has_state else last.last_step
    planned = next((log.max_steps for log in following if log.max_steps), None)
    run.max_steps = (run.max_steps or planned) if has_state else planned
    epochs = config.of_runs(session, [run])[run.id].get("num_train_epochs")
    reached = last.summaries.get("epoch")
    if not run.max_steps and reached and isinstance(epochs, int | float) and reached.values[-1] >= epochs - 0.01:
        run.max_steps = run.step
    notices.set_status(session, run, status_of(run.step, run.max_steps, has_ended=is_closed))


def _replace_tails(session: Session, run: Run, tails: Sequence[Branch], following: Sequence[Replay]) -> bool:
    """The state files' own tails are more exact, so a run that has some gets none from its logs."""
    from_logs = [tail for tail in tails if tail.log_kind is not None]
    for tail in from_logs:
        session.delete(tail)
    found = max((log.tails for log in following), key=len, default=()) if len(from_logs) == len(tails) else ()
    for number, one in enumerate(found, 1):
        branch = branches.create(session, run, origin=None)
        branch.number, branch.resumed_at_step, branch.log_kind = number, one.resumed_at_step, LogKind.APPENDED
        branch.end = one.entries
        chunks.replace(session, branch.id, chunks.encode(one.curves, in_summary=False))
    return len(found) > len(from_logs)
