"""A server that comes back at the same address, however often it is killed."""

import subprocess
import time
from pathlib import Path
from typing import Self

import httpx
import psutil

from tests.support.programs import free_port

from ..checking import require
from ..server import HOST, serve_command


class Target:
    def __init__(self, folder: Path, **variables: str) -> None:
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.data_dir, self.temporary = folder / "data", folder / "temporary"
        self.temporary.mkdir(parents=True, exist_ok=True)
        self._variables = variables | {"TMPDIR": str(self.temporary)}

    def start(self) -> None:
        command, silent = serve_command(self.data_dir, self.port), subprocess.DEVNULL
        self.process = psutil.Popen(command, stdout=silent, stderr=silent, env=self._variables)

    def wait(self) -> None:
        deadline = time.monotonic() + 60
        with self.client() as client:
            while True:
                require(self.process.poll() is None and time.monotonic() < deadline, "The server did not come up.")
                try:
                    client.get("/healthz").raise_for_status()
                    return
                except httpx.HTTPError:
                    time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def client(self) -> httpx.Client:
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
