"""A virtual environment for each peer, made once and kept."""

import subprocess
import sys
from pathlib import Path

CACHE = (Path(__file__).parents[2] / ".venv" / "peers").resolve()


def install(package: str, version: str) -> Path:
    """Returns the folder of the environment's commands."""
    environment = CACHE / package
    commands = environment / "bin"
    # Written last, so that an interrupted installation is made again.
    stamp = environment / f"installed-{version}"
    if not stamp.exists():
        print(f"Installing {package} {version} into {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        pip = [str(commands / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, f"{package}=={version}"], check=True, stdout=sys.stderr)
        stamp.touch()
    return commands
