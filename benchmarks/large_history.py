"""The history and a comparison among 10,000 runs, as an editor. Exits with 1 if a target is missed."""

import argparse
import json
import random
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from .server import running_server
from .states import trainer_state
from .timing import Timings

FILTER = "eval_cer < 0.1 and (tag:ocr or config.learning_rate >= 1e-4) and not status:failed"
HISTORY = "history, filtered and sorted"
COMPARISON = "comparison of 50 runs"
TARGET_MS = {HISTORY: 100, COMPARISON: 300}
COMPARED, COMPARED_STEPS = 50, 10_000
PER_REQUEST = 250
READS = 15
PASSWORD = "only for this benchmark"


def sweep_member(steps: int, seed: int) -> tuple[str, tuple[str, bytes]]:
    rng = random.Random(seed)
    state = json.loads(trainer_state(steps, seed, evaluate_every=steps // 10))
    state["trial_params"] = {
        "learning_rate": rng.choice([1e-5, 3e-5, 1e-4, 3e-4]),
        "dropout": rng.random(),
        "seed": seed,
    }
    return "file", (f"run-{seed}/trainer_state.json", json.dumps(state).encode())


def log_in_as_editor(client: httpx.Client) -> None:
    """Not an admin, so that every query carries the rule for private projects."""
    path = client.post("/team/invitations", data={"role": "admin"}).headers["location"]
    client.post(path, data={"name": "admin", "password": PASSWORD, "repeated": PASSWORD})
    link = re.findall(r'readonly value="([^"]+)"', client.post("/team/invitations", data={"role": "editor"}).text)[0]
    client.post(link, data={"name": "editor", "password": PASSWORD, "repeated": PASSWORD})


def fill(client: httpx.Client, runs: int) -> list[str]:
    """Returns the ids of the long runs."""
    for first in range(COMPARED, runs, PER_REQUEST):
        files = [sweep_member(100, seed) for seed in range(first, min(first + PER_REQUEST, runs))]
        client.post(
            "/runs", files=files, data={"tags": "ocr" if first // PER_REQUEST % 2 else "speech"}
        ).raise_for_status()
    reply = client.post("/runs", files=[sweep_member(COMPARED_STEPS, seed) for seed in range(COMPARED)])
    return [run["id"] for run in reply.raise_for_status().json()["runs"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()

    timings = Timings()
    with TemporaryDirectory() as folder, running_server(Path(folder)) as client:
        log_in_as_editor(client)
        compared = fill(client, options.runs)
        total, matching = (client.get("/api/runs", params={"q": q, "limit": 1}).json()["total"] for q in ("", FILTER))
        requests: dict[str, tuple[str, dict[str, str | list[str]]]] = {
            "history, newest first": ("/", {}),
            HISTORY: ("/", {"q": FILTER, "sort": "eval_cer"}),
            "completion": ("/api/names", {"containing": "e"}),
            COMPARISON: ("/compare", {"run": compared}),
        }
        for _ in range(READS):
            for work, (path, params) in requests.items():
                with timings.of(work):
                    client.get(path, params=params).raise_for_status()

    print(f"{total:,} runs, of which the filter matches {matching:,}; medians of {READS} requests")
    for work in timings:
        target = f"target {TARGET_MS[work]} ms" if work in TARGET_MS else ""
        print(f"{work:30} {timings.milliseconds(work):7.1f} ms   {target}")
    sys.exit(any(timings.milliseconds(work) > target for work, target in TARGET_MS.items()))


if __name__ == "__main__":
    main()
