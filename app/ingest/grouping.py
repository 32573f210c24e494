"""Sorts the files of one upload into trainings, whatever order they came in."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..analysis.fingerprints import begins_with
from ..analysis.lineage import Provenance, may_be_one_run
from ..domain.checkpoints import Weights
from ..domain.errors import BadInputError
from .reading import Contents, ManifestFile, Source, StateFile

Folder = tuple[str, ...]


@dataclass(eq=False)
class Training:
    """The files of one line of descent in one output folder."""

    folder: Folder
    # Longest first, each a beginning of the first. Empty for a manifest that came alone.
    states: list[StateFile] = field(default_factory=list)
    weights: list[Weights] = field(default_factory=list)
    manifests: list[Source] = field(default_factory=list)

    def add_weights(self, weights: Weights, manifest: Source) -> None:
        self.weights.append(weights)
        if manifest not in self.manifests:
            self.manifests.append(manifest)


def group(contents: Contents, *, into_one_run: bool) -> list[Training]:
    """Shortest history first, so that a run is stored before those that grew out of it. For one run, newest last."""
    by_folder: defaultdict[Folder, list[Training]] = defaultdict(list)
    for file in sorted(contents.states, key=_extent, reverse=True):
        trainings = by_folder[file.source.path.folder]
        training = next((training for training in trainings if _is_earlier_copy(file, training.states[0])), None)
        if training is None:
            trainings.append(training := Training(file.source.path.folder))
        training.states.append(file)
    trainings = sorted((found for folder in by_folder.values() for found in folder), key=lambda t: _extent(t.states[0]))

    if into_one_run:
        trainings = sorted(trainings, key=lambda training: _recency(training, trainings))

    alone = []
    for manifest in contents.manifests:
        nearby = trainings if into_one_run else _trainings_near(manifest, by_folder)
        if not nearby:
            alone.append(Training(manifest.source.path.folder, [], list(manifest.manifest.weights), [manifest.source]))
            continue
        savers = _savers(nearby)
        for weights in manifest.manifest.weights:
            owner = savers.get(weights.step) or (nearby[-1] if into_one_run else _last_training(nearby, manifest))
            owner.add_weights(weights, manifest.source)
    return trainings + alone


def _extent(file: StateFile) -> tuple[object, ...]:
    """The last fingerprint and the path only make the order independent of the upload's."""
    state = file.state
    return len(state.history), state.step, state.should_stop, file.source.path.parts, file.fingerprints[-1:].tolist()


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
    return begins_with(longer.fingerprints, file.fingerprints) and may_be_one_run(
        Provenance(None, None, None, file.state.arguments),
        Provenance(None, None, None, longer.state.arguments),
        proven=file.proves(len(file.fingerprints)),
    )


def _trainings_near(manifest: ManifestFile, by_folder: dict[Folder, list[Training]]) -> list[Training]:
    """Those of the manifest's own folder, else of the nearest one above it, else of the only one below it."""
    folder = manifest.source.path.folder
    for depth in range(len(folder), -1, -1):
        if folder[:depth] in by_folder:
            return by_folder[folder[:depth]]
    below = [other for other in by_folder if other[: len(folder)] == folder]
    if len(below) > 1:
        raise _ambiguous(manifest)
    return by_folder[below[0]] if below else []


def _savers(trainings: Sequence[Training]) -> dict[int | None, Training]:
    """Which training saved each step. A state file inside a checkpoint's folder has the last word."""
    files = [(file, training) for training in trainings for file in training.states]
    return {file.state.step: training for file, training in sorted(files, key=lambda f: f[0].source.path.in_checkpoint)}


def _last_training(trainings: Sequence[Training], manifest: ManifestFile) -> Training:
    """The one that wrote the folder's own state file, else the longest."""
    if len(trainings) == 1:
        return trainings[0]
    at_root = [found for found in trainings if any(not file.source.path.in_checkpoint for file in found.states)]
    if len(at_root) > 1:
        raise _ambiguous(manifest)
    return (at_root or trainings)[0]


def _ambiguous(manifest: ManifestFile) -> BadInputError:
    return BadInputError(
        f"{manifest.source.path} came with several runs and could belong to any of them; "
        "send it with its own trainer state, or name its run with -F run=ID."
    )
