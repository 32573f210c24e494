"""Holds a real server to never answering with 500: to what the parsers' fuzzers kept, and to schemathesis."""

import random
import re
import secrets
import subprocess
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.support.files import DATA

from ..faults.target import Target
from ..server import COMMANDS
from .inputs import file_of

_VIEWS = ("/runs/{}", "/runs/{}/samples", "/api/runs/{}", "/api/runs/{}/export.json", "/api/runs/{}/checkpoints")
_ERROR = re.compile(r"^\S+ \S+ ERROR .*?(?=^\d{4}-\d\d-\d\d |\Z)", re.MULTILINE | re.DOTALL)
_ALWAYS = (
    *("--checks=not_a_server_error", "--continue-on-failure", "--suppress-health-check=all", "--warnings=off"),
    *("--generation-with-security-parameters=false", "--generation-database=none", "--max-redirects=0"),
)


def replay(corpora: Path, faults: Path, seconds: int, seed: int) -> str:
    """What a reader accepts must also be stored and shown."""
    inputs = sorted(path for path in corpora.glob("*/*") if path.parent.name != "weights")
    random.Random(seed).shuffle(inputs)
    tally = Counter[bool]()
    with TemporaryDirectory() as folder, Target(Path(folder)) as target, target.client() as client:
        target.wait()
        deadline, seen = time.monotonic() + seconds, set[str]()
        for path in (one for one in inputs if time.monotonic() < deadline):
            start = target.log.stat().st_size
            if file := file_of(data := path.read_bytes()):
                tally[_send(client, *file)] += 1
            # A fault is logged only after its reply.
            client.get("/healthz")
            for error in _errors_in(target, start):
                if (place := "".join(re.findall(r'File ".*/app/.*', error)[-1:])) not in seen:
                    seen.add(place)
                    (faults / f"replay-{len(seen)}").write_bytes(data)
                    (faults / f"replay-{len(seen)}.txt").write_text(error)
    return f"replay: {tally.total():,} of {len(inputs):,} kept inputs sent to a server, which took {tally[True]:,}"


def explore(faults: Path, seconds: int, seed: int) -> str:
    """The operations that read come first, while the run is still there."""
    with TemporaryDirectory() as folder, Target(Path(folder)) as target, target.client() as client:
        target.wait()
        for choice in ("--include-method=GET", "--exclude-method=GET"):
            Path(folder, "schemathesis.toml").write_text(f'[parameters]\n"path.run_id" = "{_new_run(client)}"\n')
            options = [choice, f"--max-time={max(seconds // 2, 1)}", f"--seed={seed}", *_ALWAYS]
            command = [str(COMMANDS / "schemathesis"), "run", f"{target.url}/openapi.json", *options]
            # No other environment, so that no proxy gets the requests.
            result = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)
            if result.returncode:
                (faults / f"schemathesis{choice}.txt").write_text(result.stdout + result.stderr)
        if errors := _errors_in(target, 0):
            (faults / "schemathesis-server.txt").write_text("".join(errors))
        statuses = Counter(re.findall(r'HTTP/1\.1" (\d)\d\d$', target.log.read_text(errors="replace"), re.MULTILINE))
    counts = ", ".join(f"{count:,} with {digit}xx" for digit, count in sorted(statuses.items()))
    return f"schemathesis: {statuses.total():,} requests, {counts}"


def _send(client: httpx.Client, name: str, data: bytes) -> bool:
    """Each on a connection of its own, since the server closes one after a fault."""
    text, client.headers["Connection"] = data[:5000].decode(errors="replace"), "close"
    if name in ("q", "sort"):
        return client.get("/api/runs", params={name: text}).is_success
    if name == "search":
        terms, *order = text.split("\n")
        search = {"experiment_ids": ["0"], "filter": terms, "order_by": order}
        return client.post("/api/2.0/mlflow/runs/search", json=search).is_success
    if name == "live":
        reply = client.post("/api/live", content=data.replace(b"a" * 32, secrets.token_hex(16).encode()))
    else:
        reply = client.post("/runs", files={"file": (name, data)}, data={"project": secrets.token_hex(8)})
    for run in reply.json().get("runs", [reply.json()])[:2] if reply.is_success else ():
        for view in _VIEWS:
            client.get(view.format(run["id"]))
    return reply.is_success


def _new_run(client: httpx.Client) -> str:
    files = [("file", (str(path.relative_to(DATA)), path.read_bytes())) for path in (DATA / "healthy").rglob("*.json")]
    files.append(("file", ("healthy/predictions.jsonl", b'{"reference": "a b", "prediction": "a c"}\n')))
    return str(client.post("/runs", files=files).raise_for_status().json()["runs"][0]["id"])


def _errors_in(target: Target, start: int) -> list[str]:
    """The log has each 500, and also the faults of rules and chores, which no reply shows."""
    with target.log.open("rb") as log:
        log.seek(start)
        return _ERROR.findall(log.read().decode(errors="replace"))
