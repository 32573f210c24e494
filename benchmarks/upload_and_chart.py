"""How long an upload and a chart take, beside `json.loads` on the same file. Exits with 1 if a target is missed."""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from .server import running_server
from .states import trainer_state
from .timing import Timings

BASELINE = "json.loads"
UPLOAD = "upload until queryable"
CHART = "loss chart, 2,000 points"
PAGE = "run page"
TARGETS = {UPLOAD: 3.0, CHART: 0.05}
READS = 9


def measure(client: httpx.Client, steps: int, seed: int, timings: Timings) -> int:
    """Returns the number of points stored."""
    data = trainer_state(steps, seed)
    with timings.of(BASELINE):
        document = json.loads(data)
    del document
    with timings.of(UPLOAD):
        run = client.post("/runs", files={"file": ("trainer_state.json", data)}).raise_for_status().json()["runs"][0]
        series = f"/api/runs/{run['id']}/series"
        last = client.get(series, params={"metric": "loss", "start": steps}).raise_for_status()
    if run["outcome"] != "created" or last.json()["steps"] != [steps]:
        raise SystemExit("The upload was not stored as a new, whole run.")
    for _ in range(READS):
        with timings.of(CHART):
            client.get(series, params={"metric": "loss", "points": 2000}).raise_for_status()
        with timings.of(PAGE):
            client.get(run["url"]).raise_for_status()
    return sum(metric["count"] for metric in client.get(f"/api/runs/{run['id']}").json()["metrics"].values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--uploads", type=int, default=7)
    options = parser.parse_args()

    timings = Timings()
    with TemporaryDirectory() as folder:
        with running_server(Path(folder)) as client:
            points = sum(measure(client, options.steps, seed, timings) for seed in range(options.uploads))
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())

    ratios = {work: median(seconds) / median(timings[BASELINE]) for work, seconds in timings.items()}
    print(f"{options.steps:,} steps; medians of {options.uploads} files, each read {READS} times")
    for work, seconds in timings.items():
        target = f"target {TARGETS[work]}" if work in TARGETS else ""
        typical, first = median(seconds) * 1000, seconds[0] * 1000
        print(f"{work:26} {typical:8.1f} ms {ratios[work]:7.3f} x   first {first:7.1f} ms   {target}")
    print(f"disk, originals included   {disk / points:8.1f} bytes a point")
    sys.exit(any(ratios[work] > target for work, target in TARGETS.items()))


if __name__ == "__main__":
    main()
