"""What an uploaded file's name says about its run. It is only ever text, never a path on the server."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..domain.text import MAX_NAME_LENGTH

_MAX_PATH_LENGTH = 1000
_CHECKPOINT_FOLDER = re.compile(r"(tmp-)?checkpoint-\d+|last-checkpoint|model_best")
_COMMON_FOLDER = re.compile(r"out|outputs?(_dir)?|results?|checkpoints?|ckpts?|models?|logs?|saves?", re.I)
# The names that every run's files have, also as numbered by a browser or a file manager.
_COMMON_STEM = re.compile(
    r"(trainer[ _-]?state|state|manifest|blob|upload|file|stdin|-|\d*)( ?\(\d+\)|( -)? copy( \d+)?|\.json)*", re.I
)


@dataclass(frozen=True)
class UploadedPath:
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, name: str) -> "UploadedPath":
        printable = "".join(letter if letter.isprintable() else " " for letter in name[-_MAX_PATH_LENGTH:])
        parts = (part.strip() for part in re.split(r"[/\\]", printable))
        return cls(tuple(part for part in parts if part not in ("", ".", "..")) or ("upload",))

    def __str__(self) -> str:
        return "/".join(self.parts)

    @property
    def is_loose(self) -> bool:
        return len(self.parts) == 1

    @property
    def in_checkpoint(self) -> bool:
        return not self.is_loose and _CHECKPOINT_FOLDER.fullmatch(self.parts[-2]) is not None

    @property
    def folder(self) -> tuple[str, ...]:
        """The output folder; empty if the name does not tell."""
        return self.parts[: -2 if self.in_checkpoint else -1]


def derive_name(path: UploadedPath, best_checkpoint: str | None = None) -> str | None:
    """The output folder, else a file name that says something, else the folder of the Trainer's best checkpoint."""
    stem = PurePosixPath(path.parts[-1]).stem
    if path.folder:
        name = _folder_name(path.folder)
    elif not _COMMON_STEM.fullmatch(stem):
        name = stem
    # PaddleNLP's PPO trainer puts a JSON object there.
    elif best_checkpoint and not best_checkpoint.startswith("{"):
        name = _folder_name(UploadedPath.parse(f"{best_checkpoint}/trainer_state.json").folder)
    else:
        name = ""
    return name[:MAX_NAME_LENGTH] or None


def _folder_name(folder: tuple[str, ...]) -> str:
    """A folder that any training might use says little without its parent."""
    return "/".join(folder[-2:] if folder and _COMMON_FOLDER.fullmatch(folder[-1]) else folder[-1:])
