"""The files of one upload that belong together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..analysis.replaying import replay
from ..analysis.report import split_off_summary
from ..domain.checkpoints import Weights
from ..domain.history import LogKind
from ..domain.series import Series
from .reading import Attachment, LogFile, StateFile

Folder = tuple[str, ...]


@dataclass(eq=False)
class Training:
    """One line of descent in one output folder."""

    folder: Folder
    # Longest first, each a beginning of the first.
    states: list[StateFile] = field(default_factory=list)
    logs: list[LogFile] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    # Those of the attached manifests that this training saved.
    weights: list[Weights] = field(default_factory=list)

    @cached_property
    def curves(self) -> Mapping[str, Series]:
        """Those of the files that founded it, to recognise the training in other formats."""
        if self.states:
            return split_off_summary(self.states[0].state.history)[0]
        sessions = [file.log for file in self.logs if file.log.kind is LogKind.SESSIONS]
        return replay(sessions or [self.logs[0].log]).curves if self.logs else {}


class Folders(dict[Folder, list[Training]]):
    def at_or_above(self, folder: Folder) -> list[Training]:
        """The trainings of this folder, else of the nearest one above it."""
        return next((self[folder[:depth]] for depth in range(len(folder), -1, -1) if folder[:depth] in self), [])

    def add(self, training: Training) -> Training:
        self.setdefault(training.folder, []).append(training)
        return training
