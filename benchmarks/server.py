"""A real `trainboard serve` on loopback, with a data directory of its own."""

import re
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx


@contextmanager
def running_server(data_dir: Path) -> Iterator[httpx.Client]:
    with running_process(data_dir) as (client, _):
        yield client


@contextmanager
def running_process(data_dir: Path) -> Iterator[tuple[httpx.Client, int]]:
    executable = Path(sysconfig.get_path("scripts"), "trainboard")
    command = [str(executable), "serve", "--host", "127.0.0.1", "--port", "0", "--data-dir", str(data_dir)]
    # An empty environment, so that no setting can point it at a real history.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env={}) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline() if process.stdout else "")
            if address is None:
                raise SystemExit("The server did not start.")
            with httpx.Client(base_url=address[0], timeout=300, trust_env=False) as client:
                client.get("/healthz").raise_for_status()
                yield client, process.pid
        finally:
            process.terminate()
