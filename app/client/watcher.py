"""Follows output folders by looking at them again and again, since network file systems send no change events."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..analysis.saves import damage_of
from ..domain.errors import NotLoggedInError, TrainboardError, UnavailableError, UnreachableError
from ..formats.weights import inspect, opener_in, weights_among
from .hashes import Hasher
from .layout import OutputFolder, survey
from .manifest import names_in
from .parcels import Parcel, parcel_of_files, parcel_of_folder

_SHORTEST_PAUSE = 1
_RETRY_SECONDS = 3
# It rests this many times as long as it looked, to go easy on a shared file system.
_REST = 5
# Weights that look whole are taken once they have stopped changing. Damaged ones may be a save that stalls.
_QUIET_SECONDS = 0.9
_QUIET_SECONDS_IF_DAMAGED = 60

# For each file: its path, size and time.
_Stamps = tuple[tuple[Path, int, int], ...]


@dataclass(frozen=True)
class _Seen:
    stamps: _Stamps
    changed_at: float


class Watcher:
    def __init__(
        self, paths: Sequence[Path], hasher: Hasher, send: Callable[[Parcel], None], complain: Callable[[str], None]
    ) -> None:
        self._paths, self._hasher, self._send, self._complain = paths, hasher, send, complain
        self._sent: dict[Path, object] = {}
        self._weights: dict[Path, _Seen] = {}
        self._problems: set[str] = set()

    def look(self) -> float:
        """Sends what has changed, and returns how long to rest."""
        began = time.monotonic()
        problems = {f"Waiting for {path} to appear." for path in self._paths if not path.exists()}
        pause = _SHORTEST_PAUSE
        try:
            layout = survey([path for path in self._paths if path.exists()])
            changes = [self._state_of(folder) for folder in layout.folders]
            if layout.loose:
                changes.append((layout.loose[0], _stamps(layout.loose), partial(parcel_of_files, layout.loose)))
            looked = time.monotonic() - began
            for source, signature, pack in changes:
                if self._sent.get(source) != signature:
                    problems |= self._deliver(source, signature, pack)
            pause = max(pause, round(looked * _REST))
        except (OSError, TrainboardError) as error:
            problems.add(f"{error} Trying again.")
            pause = _RETRY_SECONDS
        for problem in sorted(problems - self._problems):
            self._complain(problem)
        self._problems = problems
        return pause

    def _deliver(self, source: Path, signature: object, pack: Callable[[], Parcel]) -> set[str]:
        """A folder that is refused waits for its next change, and holds up no other."""
        problems = set()
        try:
            if (parcel := pack()).files:
                self._send(parcel)
        except (UnreachableError, UnavailableError, NotLoggedInError):
            raise
        except (OSError, TrainboardError) as error:
            problems.add(f"{source}: {error}")
        self._sent[source] = signature
        return problems

    def _state_of(self, folder: OutputFolder) -> tuple[Path, object, Callable[[], Parcel]]:
        saves = [*folder.checkpoints, *[folder.path] * folder.is_whole]
        unsettled = {path for path in saves if not self._has_settled(path, is_root=path == folder.path)}
        weights = [None if path in unsettled else self._weights[path].stamps for path in saves]
        signature = _stamps([*folder.states, *folder.logs, *folder.notes, *folder.samples]), weights
        return folder.path, signature, partial(parcel_of_folder, folder, self._hasher, unsettled=unsettled)

    def _has_settled(self, path: Path, *, is_root: bool) -> bool:
        names = names_in(path, is_root=is_root)
        weights = weights_among(names)
        stamps, seen = _stamps(path / name for name in (weights if is_root else names)), self._weights.get(path)
        if seen is None:
            age = min((abs(time.time() - written / 1e9) for _, _, written in stamps), default=_QUIET_SECONDS_IF_DAMAGED)
            seen = self._weights[path] = _Seen(stamps, time.monotonic() - age)
        elif seen.stamps != stamps:
            seen = self._weights[path] = _Seen(stamps, time.monotonic())
        quiet = time.monotonic() - seen.changed_at
        return quiet >= _QUIET_SECONDS_IF_DAMAGED or (quiet > _QUIET_SECONDS and _looks_whole(path, weights, names))


def _looks_whole(folder: Path, weights: Sequence[str], names: Sequence[str]) -> bool:
    try:
        return not (
            inspect(opener_in(folder), weights, names).damage
            or damage_of({"files": [{"path": one} for one in weights]})
        )
    except OSError:
        return False


def _stamps(files: Iterable[Path]) -> _Stamps:
    stamps = []
    for file in files:
        try:
            stat = file.stat()
        except OSError:
            continue
        stamps.append((file, stat.st_size, stat.st_mtime_ns))
    return tuple(stamps)
