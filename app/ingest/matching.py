"""Which stored run an uploaded training belongs to. In doubt it is a new one: a wrong merge is the worse fault."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlmodel import Session

from ..analysis.agreement import agree, first_training_step, witnesses_among
from ..analysis.lineage import Provenance, may_be_one_run
from ..domain.errors import ConflictError
from ..domain.history import LogKind
from ..store import branches, fingerprints, jobs, logs, metrics, originals, runs
from ..store.curves import read_curve
from ..store.runs import Fork
from ..store.tables import Branch, NameSource, Run
from .preparing import PreparedTraining
from .reading import StateFile
from .request import Labels
from .saving_logs import overlap


@dataclass(frozen=True)
class Match:
    run: Run
    branch: Branch
    # How many leading entries the upload has in common with the branch's history.
    shared: int


class Matcher:
    """Lives for one request, within which a folder stands for an origin."""

    def __init__(self, session: Session, project_id: int, labels: Labels, folders: Iterable[str | None]) -> None:
        self._session = session
        self._project_id = project_id
        self._labels = labels
        self._folders = set(folders)
        self._claimed: dict[int, str | None] = {}

    def claim(self, run: Run, training: PreparedTraining) -> None:
        self._claimed.setdefault(run.id, training.folder)

    def find(self, training: PreparedTraining) -> Match | Fork | None:
        """The run to add to, else the one that a new run forks from."""
        if training.state is None:
            return self._without_history_to_go_by(training)
        file = training.state.file
        if not len(file.fingerprints):
            return self._same_file(training, file.source.digest) or self._without_history_to_go_by(training)
        related = [
            Match(run, branch, fingerprints.shared_entries(self._session, branch, file.fingerprints))
            for run, branch in branches.related_to(
                self._session, self._project_id, file.fingerprints, file.proof_length
            )
        ]
        return (
            self._same_history(training, file, related)
            or self._parent(training, file, related)
            or self._without_history_to_go_by(training)
        )

    def _without_history_to_go_by(self, training: PreparedTraining) -> Match | None:
        return self._same_log(training) or self._same_origin(training) or self._same_manifest(training)

    def _same_history(self, training: PreparedTraining, file: StateFile, related: Sequence[Match]) -> Match | None:
        length = len(file.fingerprints)
        matches = [
            match
            for match in related
            if (
                match.shared == length or (match.shared == match.branch.end and match.branch.number == branches.CURRENT)
            )
            and self._may_join(training, match, proven=file.proves(match.shared))
            and (match.shared == length or file.proves(match.shared) or _may_be_one_folder(match.run, training))
        ]
        # A run that holds the whole upload comes before one that would grow, so that sending again changes nothing.
        return min(matches, key=lambda match: (*self._distance(training, match), match.shared < length), default=None)

    def _parent(self, training: PreparedTraining, file: StateFile, related: Sequence[Match]) -> Fork | None:
        parted = [
            match
            for match in related
            if file.proves(match.shared)
            and match.shared < len(file.fingerprints)
            and (match.shared < match.branch.end or match.branch.number != branches.CURRENT)
        ]
        parent = min(parted, key=lambda match: (-match.shared, *self._distance(training, match)), default=None)
        return None if parent is None else Fork(parent.run, int(file.state.history.steps[parent.shared - 1]))

    def _same_file(self, training: PreparedTraining, digest: str | None) -> Match | None:
        holders = originals.runs_holding(self._session, self._project_id, digest) if digest else []
        matches = [Match(run, branches.get(self._session, run), 0) for run in holders]
        joinable = (match for match in matches if self._may_join(training, match, proven=False))
        return min(joinable, key=lambda match: self._distance(training, match), default=None)

    def _same_manifest(self, training: PreparedTraining) -> Match | None:
        """A manifest by itself finds any run that has it. With a history, it finds the one it created alone."""
        is_alone = training.state is None and not training.logs
        matches = (self._same_file(training, digest) for digest in training.manifest_digests)
        return next((match for match in matches if match and (is_alone or _has_no_history(match))), None)

    def _same_log(self, training: PreparedTraining) -> Match | None:
        """A run that has one of these logs, or its beginning. Where both have a state file, that has decided."""
        matches = []
        for file in (prepared.file for prepared in training.logs):
            whole_entries = len(file.fingerprints) - file.log.may_be_cut
            for run, stored in logs.related_to(self._session, self._project_id, file.fingerprints, whole_entries):
                match = Match(run, branches.get(self._session, run), 0)
                is_held, continues = overlap(self._session, stored, file)
                # An event file's times are part of its entries.
                proven = file.log.kind is LogKind.SESSIONS
                may_grow = continues and (proven or _may_be_one_folder(run, training))
                if (
                    (is_held or may_grow)
                    and _lacks_a_state(match, training)
                    and self._may_join(training, match, proven=proven)
                ):
                    matches.append(match)
        return min(matches, key=lambda match: self._distance(training, match), default=None)

    def _same_origin(self, training: PreparedTraining) -> Match | None:
        """Brings the files of one output folder together when they arrive apart, in any order."""
        if self._labels.origin is None:
            return None
        for run, branch in branches.from_origin(self._session, self._project_id, self._labels.origin):
            match = Match(run, branch, 0)
            if (
                _lacks_a_state(match, training)
                and self._may_join(training, match, proven=False)
                and _fits(self._session, match, training)
            ):
                return match
        return None

    def _may_join(self, training: PreparedTraining, match: Match, *, proven: bool) -> bool:
        run, name = match.run, self._labels.name
        answers_to_it = name is None or name == run.name or runs.was_named(self._session, run, name)
        stored = Provenance(
            given_name=run.name if run.name_source == NameSource.GIVEN and not answers_to_it else None,
            origin=match.branch.origin,
            folder=self._claimed.get(run.id, run.folder if run.folder in self._folders else None),
            arguments=match.branch.arguments or {},
        )
        uploaded = Provenance(self._labels.name, self._labels.origin, training.folder, training.arguments)
        return may_be_one_run(stored, uploaded, proven=proven)

    def _distance(self, training: PreparedTraining, match: Match) -> tuple[bool, bool]:
        """Candidates come oldest first, so age settles what this leaves open."""
        origin, folder = self._labels.origin, training.folder
        return origin is None or match.branch.origin != origin, folder is None or match.run.folder != folder


def project_of_job(session: Session, trainings: Sequence[PreparedTraining], labels: Labels) -> int | None:
    """Who sends the folder of a job that logged live need not name that job's project again."""
    if "project" in labels.model_fields_set or len({training.folder for training in trainings}) > 1:
        return None
    matches = []
    for training, file in ((one, one.state.file) for one in trainings if one.state):
        live = {run.id: run for first in file.fingerprints[:1] for run in jobs.runs_opening_with(session, int(first))}
        for project_id in {run.project_id for run in live.values()}:
            found = Matcher(session, project_id, labels, [training.folder]).find(training)
            if isinstance(found, Match) and found.run.id in live:
                is_its_folder = labels.origin is not None and found.branch.origin == labels.origin
                if is_its_folder or file.proves(found.shared) or found.shared == len(file.fingerprints):
                    matches.append((is_its_folder, found.shared, found.run.id, project_id))
    return max(matches)[-1] if matches else None


def _has_no_history(match: Match) -> bool:
    return match.branch.arguments is None and match.run.main_curve is None


def _lacks_a_state(match: Match, training: PreparedTraining) -> bool:
    """Whether one of the two has no state file with a history, so that fingerprints could not compare them."""
    has_history = training.state is not None and len(training.state.file.fingerprints) > 0
    return match.branch.arguments is None or training.state is None or not (has_history or match.branch.end)


def _fits(session: Session, match: Match, training: PreparedTraining) -> bool:
    """Whether the upload's values could be the run's, as far as both have any."""
    names = metrics.of_runs(session, [match.run])[match.run.id]
    found = ((name, read_curve(session, match.branch.id, name)) for name in witnesses_among(names))
    stored = {name: excerpt.points for name, excerpt in found if excerpt is not None}
    if agree(stored, training.curves) is not False:
        return True
    # The event file of a resumed session starts in the middle, and may differ from what it replaces.
    is_session = training.state is None and all(log.file.log.kind is LogKind.SESSIONS for log in training.logs)
    return is_session and first_training_step(stored) != first_training_step(training.curves)


def _may_be_one_folder(run: Run, training: PreparedTraining) -> bool:
    """Across requests a folder's name is weak evidence, but enough to keep another run's points out of this one."""
    one, other = f"/{run.folder}", f"/{training.folder}"
    return run.folder is None or training.folder is None or one.endswith(other) or other.endswith(one)


def match_within(session: Session, run: Run, training: PreparedTraining, *, may_return: bool) -> Match:
    """For an upload that names its run, which overrides every sign of difference.

    A history that a tail holds changes nothing, unless the run `may_return` to it.
    """
    current, *tails = branches.of_run(session, run)
    if training.state is None or not current.end:
        match = Match(run, current, 0)
        known = (
            overlap(session, stored, log.file)
            for log in training.logs
            for stored in logs.alike(session, run, int(log.file.fingerprints[0]))
        )
        if not (any(map(any, known)) or _fits(session, match, training)):
            raise _unrelated(training, run)
        return match
    file = training.state.file
    shared = fingerprints.shared_entries(session, current, file.fingerprints)
    if not shared:
        raise _unrelated(training, run)
    for tail in tails if shared < len(file.fingerprints) and not may_return else ():
        if fingerprints.shared_entries(session, tail, file.fingerprints) == len(file.fingerprints):
            return Match(run, tail, len(file.fingerprints))
    return Match(run, current, shared)


def _unrelated(training: PreparedTraining, run: Run) -> ConflictError:
    path = (training.state or training.logs[0]).file.source.path
    return ConflictError(
        f"{path} has no entry in common with run {run.public_id}; leave out `run` to store it as a new run."
    )
