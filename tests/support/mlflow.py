"""MLflow's protocol by hand, and MLflow's and W&B's real programs."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from tests.support.programs import free_port
from tests.support.servers import eventually

API = "/api/2.0/mlflow/"
ARTIFACTS = "/api/2.0/mlflow-artifacts/artifacts"
START = 1_700_000_000_000
# `make trainer` puts MLflow 2 and an old W&B there.
PYTHONS = {"current": Path(sys.executable), "older": Path(sys.prefix, "older", "bin", "python")}
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}

needs_trackers = pytest.mark.skipif(
    not (find_spec("mlflow") and PYTHONS["older"].exists()), reason="needs `make trainer`"
)


class Mlflow:
    """Makes calls as the client would."""

    def __init__(self, board):
        self.board = board

    def reply(self, call, method=None, **fields):
        method = method or ("GET" if call.endswith(("get", "get-by-name", "get-history", "/list")) else "POST")
        return self.board.request(method, API + call, **{"params" if method == "GET" else "json": fields})

    def __call__(self, call, method=None, **fields):
        reply = self.reply(call, method, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refusal(self, call, method=None, **fields):
        reply = self.reply(call, method, **fields)
        assert list(reply.json()) == ["error_code", "message"], reply.text
        return reply.status_code, reply.json()["error_code"]

    def start(self, name="", experiment="0", start_time=START, **tags):
        found = self("runs/create", experiment_id=experiment, run_name=name, start_time=start_time, tags=pairs(tags))
        return found["run"]["info"]["run_id"]

    def log(self, key, *points, **params):
        """Each point is a name, a value, a step and, unless it is the step's second, a time."""
        metrics = [
            {"key": name, "value": value, "step": step, "timestamp": rest[0] if rest else START + 1000 * step}
            for name, value, step, *rest in points
        ]
        self("runs/log-batch", run_id=key, metrics=metrics, params=pairs(params))

    def history(self, key, name):
        found = self("metrics/get-history", run_id=key, metric_key=name).get("metrics", [])
        return [(one["step"], one["value"]) for one in found]

    def run(self, key):
        """As Trainboard's own API has it."""
        return self.board.run({"id": self.board.get(f"/mlflow/runs/{key}").headers["location"].rpartition("/")[2]})


def pairs(values):
    return [{"key": key, "value": value} for key, value in values.items()]


def start_script(script, *arguments, folder, version="current", **variables):
    command = [PYTHONS[version], Path(__file__).parent / "trainings" / script, *map(str, arguments)]
    # W&B keeps a cache and staged files in the home folder.
    environment = os.environ | QUIET | {"HOME": str(folder), "KERAS_BACKEND": "torch"} | variables
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)


def run_script(script, *arguments, **options):
    with start_script(script, *arguments, **options) as process:
        output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return output, errors


@contextmanager
def running_mlflow(folder):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    variables = os.environ | QUIET | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def answers():
        assert process.poll() is None
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            time.sleep(0.2)

    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True, **quiet) as process:
        try:
            eventually(answers, 180)
            yield url
        finally:
            os.killpg(process.pid, 9)
