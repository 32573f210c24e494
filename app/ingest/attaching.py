"""Gives each manifest, configuration and results file to the training that it came with."""

from collections.abc import Sequence

from ..domain.checkpoints import Manifest
from ..domain.errors import BadInputError
from .reading import Attachment, Contents
from .request import Labels, SkippedFile
from .training import Folders, Training


def attach(contents: Contents, trainings: Sequence[Training], folders: Folders, labels: Labels) -> list[Training]:
    """Returns trainings for the files that came with no history. Those that can't make a run are skipped."""
    beside = {
        file.source.path.parts[:-1]: one for one in trainings for file in one.states if file.source.path.in_checkpoint
    }
    alone = Folders()
    # Manifests first, since they can start a run. Then in the order of writing, so that the latest settings win.
    for file in sorted(contents.attachments, key=lambda f: (not isinstance(f.content, Manifest), f.source.path.age)):
        path = file.source.path
        if isinstance(file.content, Manifest) and not file.content.weights:
            continue
        nearby = list(trainings) if labels.run is not None else _trainings_near(file, folders)
        if path.parts[:-1] in beside:
            nearby = [beside[path.parts[:-1]]]
        elif not nearby and (isinstance(file.content, Manifest) or path.folder not in alone):
            if not (isinstance(file.content, Manifest) or labels.run or labels.origin):
                _skip(contents, file)
                continue
            nearby = [alone.add(Training(path.folder))]
        _share_out(file, nearby or alone[path.folder][-1:], newest_last=labels.run is not None)
    return [training for found in alone.values() for training in found]


def _share_out(file: Attachment, trainings: Sequence[Training], *, newest_last: bool) -> None:
    def last() -> Training:
        return trainings[-1] if newest_last else _last_training(trainings, file)

    if not isinstance(file.content, Manifest):
        last().attachments.append(file)
        return
    # A state file inside a checkpoint's folder has the last word on who saved a step.
    states = sorted(
        ((state, one) for one in trainings for state in one.states), key=lambda s: s[0].source.path.in_checkpoint
    )
    savers: dict[int | None, Training] = {state.state.step: one for state, one in states}
    for weights in file.content.weights:
        owner = savers.get(weights.step) or last()
        owner.weights.append(weights)
        if owner.attachments[-1:] != [file]:
            owner.attachments.append(file)


def _trainings_near(file: Attachment, folders: Folders) -> list[Training]:
    """Those of its own folder. A manifest may also lie above or below its training."""
    folder = file.source.path.folder
    is_manifest = isinstance(file.content, Manifest)
    # The config.json of a subfolder describes another model: a tokenizer's, a reference's, an export's.
    if found := folders.at_or_above(folder) if is_manifest else folders.get(folder):
        return found
    below = [other for other in folders if other[: len(folder)] == folder] if is_manifest or not folder else []
    if len(below) > 1:
        raise _ambiguous(file)
    return folders[below[0]] if below else []


def _last_training(trainings: Sequence[Training], file: Attachment) -> Training:
    """The one that wrote the folder's own state file, else the longest, else the one that logged last."""
    if len(trainings) == 1:
        return trainings[0]
    at_root = [one for one in trainings if any(not state.source.path.in_checkpoint for state in one.states)]
    if len(at_root) > 1 or (not at_root and not trainings[0].folder):
        raise _ambiguous(file)
    return at_root[0] if at_root else trainings[0] if trainings[0].states else trainings[-1]


def _skip(contents: Contents, file: Attachment) -> None:
    path = file.source.path
    reason = f"{path} holds settings or results but no history; send it with its trainer state, or with -F run=ID."
    if path.is_loose:
        raise BadInputError(reason)
    contents.skipped.append(SkippedFile(str(path), reason))


def _ambiguous(file: Attachment) -> BadInputError:
    return BadInputError(
        f"{file.source.path} came with several runs and could belong to any of them; "
        "send it with its own trainer state, or name its run with -F run=ID."
    )
