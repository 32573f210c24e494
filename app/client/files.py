"""The client's own small files."""

import os
import tempfile
from pathlib import Path


def write_privately(file: Path, text: str) -> None:
    """Whole or not at all, and readable by its owner only."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as opened:
            opened.write(text)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
