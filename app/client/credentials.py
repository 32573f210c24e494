"""What `trainboard login` keeps: the server to talk to, and a token for each server."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from platformdirs import user_config_path

from .files import write_privately


@dataclass
class Credentials:
    url: str | None = None
    # By address, so that a token never goes to another server than its own.
    tokens: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def file() -> Path:
        return user_config_path("trainboard", appauthor=False) / "credentials.json"

    @classmethod
    def load(cls) -> "Credentials":
        try:
            return cls(**json.loads(cls.file().read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()

    def save(self) -> None:
        write_privately(self.file(), json.dumps(asdict(self), indent=2))
