"""MLflow's protocol beside FastTrackML and MLflow's own server, and the import of a large file store."""

import http.client
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.programs import free_port

from .checking import require
from .peers.installing import install
from .server import COMMANDS, HOST, running_server, serve_command
from .timing import Timings

START = 1_700_000_000_000
ROUNDS, CALLS, BATCHES, BATCH = 3, 300, 25, 1000
NAMES = ("loss", "learning_rate", "grad_norm", "epoch")
RUNS, STEPS = 1000, 1000
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


class Server:
    """The standard library's client adds the least time of its own."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection(HOST, port, timeout=120)

    def send(self, call: str, body: bytes | None = None) -> bytes:
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST" if body else "GET", f"/api/2.0/mlflow/{call}", body, headers)
        reply = self.connection.getresponse()
        data = reply.read()
        require(reply.status == 200, f"{call} gave {reply.status}: {data[:200]!r}")
        return data

    def start_run(self) -> str:
        # An idle connection may have been closed.
        self.connection.close()
        reply = self.send("runs/create", encoded(experiment_id="0", start_time=START))
        return str(json.loads(reply)["run"]["info"]["run_id"])


def encoded(**fields: Any) -> bytes:
    return json.dumps(fields).encode()


@contextmanager
def serving(command: list[Any], port: int, folder: Path) -> Iterator[Server]:
    options: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    variables = QUIET | {"PATH": f"{Path(command[0]).parent}:{os.defpath}", "HOME": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=variables, **options) as process:
        try:
            for _ in range(600):
                with suppress(OSError):
                    (server := Server(port)).send("experiments/get?experiment_id=0")
                    break
                time.sleep(0.2)
            yield server
        finally:
            os.killpg(process.pid, 9)


def measure(server: Server, timings: Timings, dice: random.Random) -> None:
    key = server.start_run()
    for step in range(CALLS):
        body = encoded(run_id=key, key="loss", value=dice.random(), timestamp=START + step, step=step)
        with timings.of("call"):
            server.send("runs/log-metric", body)
    key, values = server.start_run(), [dice.random() for _ in range(BATCHES * BATCH)]
    points = [
        {"key": "loss", "value": value, "timestamp": START + step, "step": step} for step, value in enumerate(values)
    ]
    bodies = [encoded(run_id=key, metrics=points[start : start + BATCH]) for start in range(0, len(points), BATCH)]
    with timings.of("batches"):
        for body in bodies:
            server.send("runs/log-batch", body)
        # With this, work that a server has put off counts too.
        server.send(f"runs/get?run_id={key}")
    with timings.of("reading"):
        reply = server.send(f"metrics/get-history?run_id={key}&metric_key=loss&max_results={len(points)}")
    require([one["value"] for one in json.loads(reply)["metrics"]] == values, "the points do not read back")


def protocol(folder: Path) -> bool:
    fast, own = install("fasttrackml", "0.6.0") / "fml", install("mlflow", "3.19.0") / "mlflow"
    ports = [free_port() for _ in range(3)]
    commands = {
        "Trainboard": serve_command(folder / "trainboard", ports[0]),
        "FastTrackML": [fast, "server", "--listen-address", f"{HOST}:{ports[1]}"],
        "MLflow": [own, "server", "--backend-store-uri=sqlite:///mlflow.db", f"--port={ports[2]}", "--workers=1"],
    }
    timings = {name: Timings() for name in commands}
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(*pair, folder)) for pair in zip(commands.values(), ports, strict=True)]
        for number in range(ROUNDS):
            for server, name in zip(servers, commands, strict=True):
                measure(server, timings[name], random.Random(number))
    for name, found in timings.items():
        rate = BATCHES * BATCH / found.milliseconds("batches") * 1000
        print(
            f"{name:12} one call {found.milliseconds('call'):5.2f} ms, {rate:8,.0f} points a second in batches, "
            f"{BATCHES * BATCH:,} points read in {found.milliseconds('reading'):.0f} ms"
        )
    ours, theirs = timings["Trainboard"].milliseconds, timings["FastTrackML"].milliseconds
    return all(ours(work) <= most * theirs(work) for work, most in (("call", 2.5), ("batches", 0.5), ("reading", 0.5)))


def importing(folder: Path) -> bool:
    dice, store = random.Random(0), folder / "mlruns"
    for number in range(RUNS):
        run, start = store / "1" / f"{number:032x}", START + number * 10**7
        files = {"../meta.yaml": "name: sweep\n", "meta.yaml": f"status: 3\nstart_time: {start}\n"}
        files |= {f"params/setting_{index}": str(dice.random()) for index in range(20)}
        for name in NAMES:
            lines = (f"{start + step * 1000} {(1 + dice.random()) / step} {step}\n" for step in range(1, STEPS + 1))
            files[f"metrics/{name}"] = "".join(lines)
        for part in ("params", "metrics"):
            (run / part).mkdir(parents=True)
        for path, text in files.items():
            (run / path).write_text(text)
    timings = Timings()
    with running_server(folder / "imported") as client:
        for work in ("first", "again"):
            with timings.of(work):
                command = [COMMANDS / "trainboard", "push", store, "--url", str(client.base_url)]
                subprocess.run(command, env={"HOME": str(folder)}, check=True, capture_output=True)
        require(client.get("/api/runs", params={"q": f"step = {STEPS}"}).json()["total"] == RUNS, "runs are missing")
    first, again = (timings.milliseconds(work) / 1000 for work in ("first", "again"))
    print(
        f"{RUNS:,} runs of {STEPS:,} steps and {len(NAMES)} metrics import in {first:.0f} s, and again in {again:.0f} s"
    )
    return first < 60


def main() -> None:
    with TemporaryDirectory() as folder:
        results = [part(Path(folder)) for part in (protocol, importing)]
    sys.exit(0 if all(results) else "A target was missed.")


if __name__ == "__main__":
    main()
