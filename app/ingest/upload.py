"""An upload from start to end. It is stored whole or not at all."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sqlmodel import Session

from ..domain.access import Caller
from ..domain.checkpoints import Manifest
from ..domain.limits import Limits
from ..store import checkpoints, projects, runs
from ..store.database import Database
from ..store.runs import Fork
from ..store.tables import Run
from .grouping import group
from .matching import Match, Matcher, match_within, project_of_job
from .preparing import prepare
from .reading import Contents, nothing_to_store, read_files
from .request import IncomingFile, Labels, Outcome, Receipt, StoredRun
from .reviewing import review
from .saving import save, start_run


@dataclass
class _Touched:
    run: Run
    sent_as: str
    outcomes: set[Outcome] = field(default_factory=set)


def ingest(
    database: Database,
    caller: Caller,
    files: Sequence[IncomingFile],
    labels: Labels,
    limits: Limits,
    *,
    is_automatic: bool = False,
) -> Receipt:
    """Returns only after the commit. An automatic upload takes a run out of the trash only if it has news of it."""
    contents = read_files(files, limits)
    trainings = [prepare(training) for training in group(contents, labels)]
    if not trainings:
        raise nothing_to_store(contents.skipped)

    touched: dict[int, _Touched] = {}
    with database.writing(caller) as session:
        target = None if labels.run is None else runs.get(session, labels.run)
        project_id = target.project_id if target else project_of_job(session, trainings, labels)
        project_id = project_id or projects.for_upload(session, labels.project).id
        matcher = Matcher(session, project_id, labels, (training.folder for training in trainings))
        for training in trainings:
            found: Match | Fork | None
            if target is None:
                found = matcher.find(training)
            else:
                # An older file of this very request must not displace the folder's newest training.
                displaced = target.id in touched and Outcome.RESUMED in touched[target.id].outcomes
                found = match_within(session, target, training, may_return=displaced)
            match = found if isinstance(found, Match) else start_run(session, project_id, training, fork=found)
            outcome = save(session, match, training, labels, limits)
            if match.run.trashed_at and not (is_automatic and outcome is Outcome.UNCHANGED):
                match.run.trashed_at = None
                runs.mark_changed(match.run)
            matcher.claim(match.run, training)
            entry = touched.setdefault(match.run.id, _Touched(match.run, training.sent_as))
            entry.outcomes.add(outcome if match is found else Outcome.CREATED)
            if training.state:
                entry.sent_as = training.sent_as
        for run in _mark_gone(session, contents, labels, touched):
            if run.id in touched:
                touched[run.id].outcomes.add(Outcome.EXTENDED)
        stored = [
            StoredRun(one.run, max(one.outcomes, key=list(Outcome).index), runs.fork_of(session, one.run), one.sent_as)
            for one in touched.values()
        ]
    return Receipt(stored, contents.skipped)


def _mark_gone(session: Session, contents: Contents, labels: Labels, run_ids: Collection[int]) -> list[Run]:
    manifests = (file.content for file in contents.attachments if isinstance(file.content, Manifest))
    listings = (manifest.listing for manifest in manifests if manifest.listing)
    changed = [run for listing in listings for run in checkpoints.mark_gone(session, listing, labels.origin, run_ids)]
    for run in changed:
        review(session, run)
        runs.mark_changed(run)
    return changed
