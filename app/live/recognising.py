"""Which run a job logs to: a resumed job continues its run, and a fresh start is a new one."""

import re
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import Session

from ..analysis.comparing import differing_settings
from ..analysis.fingerprints import fingerprints_of
from ..analysis.lineage import Provenance, may_be_one_run, proof_length
from ..domain.history import History, Status
from ..store import branches, config, fingerprints, jobs, runs
from ..store.tables import Branch, NameSource, Run, now
from .delivery import HEARTBEAT_SECONDS, Reading, Start

_ABOUT_RESUMING = re.compile(r"resume|checkpoint|ckpt|job_?id|start_(step|epoch)", re.IGNORECASE)


@dataclass(frozen=True)
class Relative:
    run: Run
    branch: Branch
    shared: int
    is_proven: bool


def relatives_of(session: Session, project_id: int, history: History) -> list[Relative]:
    """The nearest first, then the newest."""
    if not len(history):
        return []
    own, proof = fingerprints_of(history), proof_length(history)
    found = [
        Relative(run, branch, shared, proof is not None and shared >= proof)
        for run, branch in branches.related_to(session, project_id, own, proof)
        if (shared := fingerprints.shared_entries(session, branch, own))
    ]
    return sorted(found, key=lambda one: (-one.shared, -one.run.id))


def resumed_run(
    session: Session, project_id: int, start: Start, restored: History, relatives: list[Relative], opening: Reading
) -> Run | None:
    """From another folder, only a run that was cut off is continued. One that ended or still runs is forked."""
    if not len(restored):
        return _run_of_this_loop(session, project_id, start)
    related = [
        one
        for one in relatives
        if (one.is_proven or one.shared in (len(restored), one.branch.end)) and _has_its_name(session, one.run, start)
    ]
    if same_folder := [one.run for one in related if _is_here(session, one, start)]:
        return same_folder[0]
    cut_off = (one for one in related if _was_cut_off(one.run) and one.shared in (len(restored), one.branch.end))
    return next((one.run for one in cut_off if one.is_proven or _has_its_arguments(one, opening)), None)


def _run_of_this_loop(session: Session, project_id: int, start: Start) -> Run | None:
    """With no history to go by, the settings tell the runs of one folder apart."""
    here = [run for run in jobs.runs_at(session, project_id, start.place) if _has_its_name(session, run, start)]
    own, stored = start.config, config.of_runs(session, here)

    def differs(run: Run) -> bool:
        return any(not _ABOUT_RESUMING.search(name) for name in differing_settings([own, stored[run.id]]))

    is_told_apart = start.labels.name is not None or start.labels.origin is not None
    # Other settings are welcome where nothing of a finished run is given up for them.
    changed = (run for run in here[:1] if not Status(run.status).has_ended or run.step <= (start.resume_step or 0))
    return next((run for run in here if not differs(run)), next(changed, None) if is_told_apart else None)


def _was_cut_off(run: Run) -> bool:
    """A requeued job can be back before its run counts as lost."""
    is_silent = run.heard_at is None or now() - run.heard_at > timedelta(seconds=3 * HEARTBEAT_SECONDS)
    return is_silent and not Status(run.status).has_ended


def run_that_came_first(session: Session, start: Start, opening: Reading, relatives: list[Relative]) -> Run | None:
    """A spool can arrive after its job's state file, or after the job that resumed it."""
    for one in relatives:
        is_here = _is_here(session, one, start)
        is_whole = one.shared in (len(opening.history), one.branch.end)
        if (
            (one.is_proven or (is_whole and _has_its_arguments(one, opening) and (is_here or not one.branch.origin)))
            and (one.is_proven or one.run.created_at > start.started_at)
            and not jobs.has_fresh_start(session, one.run)
            and _has_its_name(session, one.run, start)
        ):
            return one.run
    return None


def _is_here(session: Session, one: Relative, start: Start) -> bool:
    has_its_origin = one.branch.origin is not None and one.branch.origin == start.labels.origin
    return has_its_origin or jobs.has_run_at(session, one.run, start.place)


def _has_its_name(session: Session, run: Run, start: Start) -> bool:
    name = start.labels.name
    return name in (None, run.name) or run.name_source != NameSource.GIVEN or runs.was_named(session, run, name or "")


def _has_its_arguments(one: Relative, opening: Reading) -> bool:
    own = opening.state.arguments if opening.state else {}
    stored = Provenance(None, None, None, one.branch.arguments or {})
    return may_be_one_run(Provenance(None, None, None, own), stored, proven=False)
