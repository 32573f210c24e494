"""Reads every file of an upload, before anything is stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..analysis.fingerprints import fingerprints_of
from ..analysis.lineage import proof_length
from ..domain.checkpoints import Manifest
from ..domain.errors import BadInputError, UnknownFormatError
from ..domain.history import TrainerState
from ..domain.limits import Limits
from ..domain.series import Ints
from ..formats.readers import read_file
from ..store import originals
from .paths import UploadedPath
from .request import IncomingFile, SkippedFile


@dataclass(frozen=True, eq=False)
class Source:
    path: UploadedPath
    format: str
    digest: str | None
    read: Callable[[], bytes]

    def pack(self) -> originals.PackedFile:
        return originals.pack(str(self.path), self.format, self.digest, self.read())


@dataclass(frozen=True, eq=False)
class StateFile:
    source: Source
    state: TrainerState
    fingerprints: Ints
    proof_length: int | None

    def proves(self, shared_entries: int) -> bool:
        """Whether sharing this many entries with another history proves a common past."""
        return self.proof_length is not None and shared_entries >= self.proof_length


@dataclass(frozen=True, eq=False)
class ManifestFile:
    source: Source
    manifest: Manifest


@dataclass
class Contents:
    states: list[StateFile] = field(default_factory=list)
    manifests: list[ManifestFile] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)


def read_files(files: Sequence[IncomingFile], limits: Limits) -> Contents:
    contents = Contents()
    for file in files:
        path = UploadedPath.parse(file.name)
        try:
            reading = read_file(str(path), file.read(), limits)
        except UnknownFormatError as error:
            if path.is_loose:
                raise
            contents.skipped.append(SkippedFile(str(path), str(error)))
            continue
        source = Source(path, reading.format, reading.digest, file.read)
        if isinstance(reading.content, Manifest):
            contents.manifests.append(ManifestFile(source, reading.content))
        else:
            history = reading.content.history
            contents.states.append(StateFile(source, reading.content, fingerprints_of(history), proof_length(history)))
    if not contents.states and not contents.manifests:
        first, *others = contents.skipped
        raise BadInputError(f"No file of this upload can be read: {first.reason}" if others else first.reason)
    return contents
