"""Sorts the files of one upload into trainings, whatever order they came in."""

import math
from collections import defaultdict
from collections.abc import Sequence

from ..analysis.agreement import agree, first_training_step, trusted_until
from ..analysis.fingerprints import begins_with
from ..analysis.lineage import Provenance, may_be_one_run
from ..domain.history import LogKind
from .attaching import attach
from .reading import Contents, LogFile, StateFile
from .request import Labels
from .training import Folder, Folders, Training

# Each log is compared with this many of its folder's trainings at most, which keeps a folder of thousands quick.
_MOST_RIVALS = 30


def group(contents: Contents, labels: Labels) -> list[Training]:
    """Shortest history first, so that a run is stored before those that grew out of it. For one run, newest last."""
    folders = Folders()
    for file in sorted(contents.states, key=_extent, reverse=True):
        folder = file.source.path.folder
        found = next((one for one in folders.get(folder, ()) if _is_earlier_copy(file, one.states[0])), None)
        (found or folders.add(Training(folder))).states.append(file)
    with_states = sorted((one for found in folders.values() for one in found), key=lambda one: _extent(one.states[0]))
    if labels.run is not None:
        with_states = sorted(with_states, key=lambda training: _recency(training, with_states))

    without_states = []
    for logged in _logged_trainings(contents.logs):
        if (home := _home_of(logged, folders)) is None:
            without_states.append(folders.add(logged))
        else:
            home.logs += logged.logs
    trainings = with_states + without_states
    return trainings + attach(contents, trainings, folders, labels)


def _extent(file: StateFile) -> tuple[object, ...]:
    """The last fingerprint and the path only make the order independent of the upload's."""
    state = file.state
    facts = (len(state.history), state.step, len(state.arguments), state.should_stop)
    return *facts, file.source.path.parts, file.fingerprints[-1:].tolist()


def _recency(training: Training, trainings: Sequence[Training]) -> float:
    """A later training overwrites checkpoints from where it resumed, so the earliest one of its own marks it."""
    others = [other.states[0].fingerprints for other in trainings if other is not training]
    return -min(
        (
            file.state.step
            for file in training.states
            if file.source.path.in_checkpoint and not any(begins_with(other, file.fingerprints) for other in others)
        ),
        default=math.inf,
    )


def _is_earlier_copy(file: StateFile, longer: StateFile) -> bool:
    # PaddleNLP 3.0 logs no history, so only the folder says that its checkpoints are one training's.
    both_empty = not len(longer.fingerprints) and (file.source.path.in_checkpoint or longer.source.path.in_checkpoint)
    return (both_empty or begins_with(longer.fingerprints, file.fingerprints)) and may_be_one_run(
        Provenance(None, None, None, file.state.arguments),
        Provenance(None, None, None, longer.state.arguments),
        proven=file.proves(len(file.fingerprints)),
    )


def _logged_trainings(files: Sequence[LogFile]) -> list[Training]:
    """A folder's event files are one training, until one of them starts from the beginning again."""
    trainings = []
    sessions: defaultdict[Folder, list[LogFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (-len(file.fingerprints), file.source.path.parts)):
        if file.log.kind is LogKind.SESSIONS:
            sessions[file.source.path.folder].append(file)
        else:
            trainings.append(Training(file.source.path.folder, logs=[file]))
    for folder, found in sessions.items():
        began, openings = None, set()
        for number, file in enumerate(
            sorted(found, key=lambda file: file.log.clock.values[0] if file.log.clock else 0)
        ):
            # A shorter copy of a file.
            if file.fingerprints[0] in openings:
                continue
            openings.add(file.fingerprints[0])
            first = first_training_step(file.log.history.series)
            if number == 0 or (first is not None and began is not None and first <= began):
                trainings.append(Training(folder))
                began = None
            trainings[-1].logs.append(file)
            began = first if began is None else began
    # Outer folders first, so that a log in `out/logs` can join one in `out`.
    return sorted(trainings, key=lambda training: len(training.folder))


def _home_of(logged: Training, folders: Folders) -> Training | None:
    """The training whose values the log shares, or with nothing to compare, the only other one in its folder."""
    nearby = folders.at_or_above(logged.folder)[:_MOST_RIVALS]
    if not nearby and logged.logs[0].log.is_below_output_folder:
        # Older Trainers put `runs` in the working directory, beside the output folder.
        nearby = [one for folder, found in folders.items() if folder[:-1] == logged.folder for one in found][
            :_MOST_RIVALS
        ]
    verdicts = [agree(training.curves, logged.curves) for training in nearby]
    agreeing = [one for one, verdict in zip(nearby, verdicts, strict=True) if verdict and not _are_rivals(one, logged)]
    if agreeing:
        return max(agreeing, key=lambda training: trusted_until(training.curves, logged.curves))
    if verdicts != [None] or nearby[0].folder != logged.folder:
        return None
    (only,) = nearby
    has_its_format = any(file.source.format == logged.logs[0].source.format for file in only.logs)
    # Loose files share no folder, so there it takes a file that could not be a run by itself.
    belongs = logged.folder or not only.curves or first_training_step(logged.curves) is None
    return only if belongs and not has_its_format else None


def _are_rivals(training: Training, logged: Training) -> bool:
    """Separate runs of one seed agree too, and each has a log of its own."""
    if training.states or training.logs[0].source.format != logged.logs[0].source.format:
        return False
    return not begins_with(training.logs[0].fingerprints, logged.logs[0].fingerprints)
