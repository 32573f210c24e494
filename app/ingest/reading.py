"""Unpacks and reads every file of an upload, before anything is stored."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from ..analysis.fingerprints import fingerprints_of
from ..analysis.lineage import proof_length
from ..domain.attachments import Configuration, Results
from ..domain.checkpoints import Manifest
from ..domain.errors import BadInputError, UnknownFormatError
from ..domain.history import Log, TrainerState
from ..domain.limits import Limits
from ..domain.metrics import words_of
from ..domain.series import Ints
from ..formats.containers import Unpacker, is_container
from ..formats.readers import Reading, read_file
from ..store import codec, originals
from .paths import UploadedPath
from .request import IncomingFile, SkippedFile

_WORTH_A_THREAD = 2**20
_compressors = ThreadPoolExecutor(2, "compressing")


@dataclass(frozen=True, eq=False)
class Source:
    path: UploadedPath
    # The name of the incoming file: for a member of an archive, the archive's.
    sent_as: str
    format: str
    digest: str | None
    # The size and the bytes of what is kept of the file. The size is 0 if it may not be kept.
    compress: Callable[[], tuple[int, bytes]]

    def pack(self) -> originals.PackedFile:
        size, data = self.compress()
        return originals.PackedFile(str(self.path), self.format, size, self.digest, data)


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
class LogFile:
    source: Source
    log: Log
    fingerprints: Ints


@dataclass(frozen=True, eq=False)
class Attachment:
    """A file with no history of its own."""

    source: Source
    content: Manifest | Configuration | Results


@dataclass
class Contents:
    states: list[StateFile] = field(default_factory=list)
    logs: list[LogFile] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)


def read_files(files: Sequence[IncomingFile], limits: Limits) -> Contents:
    contents = Contents()
    for sent_as, file, data in _unpacked(files, limits):
        path = UploadedPath.parse(file.name)
        if ".ipynb_checkpoints" in path.parts:
            continue
        compress: Callable[[], tuple[int, bytes]] = partial(_compressed, file.read)
        if len(files) == 1 and len(data) > _WORTH_A_THREAD and file is files[0]:
            # zstd needs no interpreter lock, so another core does this while the file is parsed.
            compress = _compressors.submit(_compressed, _giving(data)).result
        try:
            reading = read_file(str(path), data, limits)
            if not path.is_loose and _is_some_other_table(reading):
                raise UnknownFormatError(
                    f"{path} has steps but no loss or reward; if it is a training's log, send it by itself."
                )
        except UnknownFormatError as error:
            if path.is_loose:
                raise
            contents.skipped.append(SkippedFile(str(path), str(error)))
            continue
        if reading.without_secrets is not None:
            compress = partial(_compressed, _giving(reading.without_secrets))
        source = Source(path, sent_as, reading.format, reading.digest, compress)
        match content := reading.content:
            case TrainerState():
                history = content.history
                contents.states.append(StateFile(source, content, fingerprints_of(history), proof_length(history)))
            case Log():
                placed = path.of_log(is_below_output_folder=content.is_below_output_folder)
                source = replace(source, path=placed, digest=None)
                contents.logs.append(LogFile(source, content, fingerprints_of(content.history)))
            case _:
                contents.attachments.append(Attachment(source, content))
    return contents


def nothing_to_store(skipped: Sequence[SkippedFile]) -> BadInputError:
    """Names the file that was most likely meant to be the history."""
    if not skipped:
        return BadInputError("This upload holds only Jupyter's copies of files; send the files themselves.")
    likeliest = min(skipped, key=lambda one: not any(word in one.file for word in ("trainer_", "tfevents", "logging")))
    return BadInputError(f"No file of this upload gives a run: {likeliest.reason}" if skipped[1:] else likeliest.reason)


def _is_some_other_table(reading: Reading) -> bool:
    if reading.format not in ("csv", "log_history") or not isinstance(reading.content, TrainerState | Log):
        return False
    return not any({"loss", "reward"} & set(words_of(name)) for name in reading.content.history.series)


def _unpacked(files: Sequence[IncomingFile], limits: Limits) -> Iterator[tuple[str, IncomingFile, bytes]]:
    unpacker = Unpacker(limits, len(files))
    for file in files:
        data = file.read()
        if not is_container(data):
            # It is read again if it is kept, so that not all files are in memory at once.
            yield file.name, file, data
            continue
        for name, member in unpacker.unpack(str(UploadedPath.parse(file.name)), data):
            yield file.name, IncomingFile(name, _giving(member)), member


def _compressed(read: Callable[[], bytes]) -> tuple[int, bytes]:
    data = read()
    return len(data), codec.compress(data)


def _giving(data: bytes) -> Callable[[], bytes]:
    return lambda: data
