"""An upload from start to end. It is stored whole or not at all."""

from collections.abc import Sequence

from ..domain.access import Caller
from ..domain.limits import Limits
from ..store import projects, runs
from ..store.database import Database
from ..store.runs import Fork
from ..store.tables import Run
from .grouping import group
from .matching import Match, Matcher, match_within
from .preparing import prepare
from .reading import nothing_to_store, read_files
from .request import IncomingFile, Labels, Outcome, Receipt, StoredRun
from .saving import save, start_run


def ingest(
    database: Database, caller: Caller, files: Sequence[IncomingFile], labels: Labels, limits: Limits
) -> Receipt:
    """Returns only after the commit."""
    contents = read_files(files, limits)
    trainings = [prepare(training) for training in group(contents, labels)]
    if not trainings:
        raise nothing_to_store(contents.skipped)

    touched: dict[int, tuple[Run, set[Outcome]]] = {}
    with database.writing(caller) as session:
        target = None if labels.run is None else runs.get(session, labels.run)
        project_id = target.project_id if target else projects.for_upload(session, labels.project).id
        matcher = Matcher(session, project_id, labels, (training.folder for training in trainings))
        for training in trainings:
            found: Match | Fork | None
            if target is None:
                found = matcher.find(training)
            else:
                # An older file of this very request must not displace the folder's newest training.
                displaced = target.id in touched and Outcome.RESUMED in touched[target.id][1]
                found = match_within(session, target, training, may_return=displaced)
            match = found if isinstance(found, Match) else start_run(session, project_id, training, fork=found)
            outcome = save(session, match, training, labels, limits)
            matcher.claim(match.run, training)
            _, outcomes = touched.setdefault(match.run.id, (match.run, set()))
            outcomes.add(outcome if match is found else Outcome.CREATED)
        stored = [
            StoredRun(run, max(outcomes, key=list(Outcome).index), runs.fork_of(session, run))
            for run, outcomes in touched.values()
        ]
    return Receipt(stored, contents.skipped)
