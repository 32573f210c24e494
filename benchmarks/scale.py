"""How the cost grows with the runs in the history and the metrics in a run. Exits with 1 if a target is missed."""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.support.programs import running_postgres
from trainboard.settings import Settings

from .server import running_server
from .states import wide_state
from .sweeps import UPLOADED, multiply, sweep_member, upload_sweep
from .timing import Timings

FILTER = "eval_cer < 0.1 and (tag:ocr or config.learning_rate >= 1e-4) and not status:failed"
HISTORY, COMPARISON = "history, filtered and sorted", "comparison of 50 runs"
TARGET_MS = {HISTORY: 100, COMPARISON: 300}
JUDGED_AT = 10_000
COMPARED, COMPARED_STEPS = 50, 10_000
READS = 15
PASSWORD = "only for this benchmark"

Clients = Iterator[httpx.Client]
_seeds = count(10**6)


@contextmanager
def servers(kind: str) -> Iterator[tuple[Clients, Settings]]:
    """The requests go to them in turn."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        url = stack.enter_context(running_postgres()).new_database() if kind == "PostgreSQL" else ""
        clients = [
            stack.enter_context(running_server(folder, TRAINBOARD_DATABASE_URL=url)) for _ in range(2 if url else 1)
        ]
        log_in_as_editor(clients[0])
        for client in clients[1:]:
            client.cookies = clients[0].cookies
        yield cycle(clients), Settings.model_validate({"data_dir": folder, "database_url": url or None})


def log_in_as_editor(client: httpx.Client) -> None:
    """Not an admin, so that every query carries the rule for private projects."""
    path = client.post("/team/invitations", data={"role": "admin"}).headers["location"]
    client.post(path, data={"name": "admin", "password": PASSWORD, "repeated": PASSWORD})
    link = re.findall(r'readonly value="([^"]+)"', client.post("/team/invitations", data={"role": "editor"}).text)[0]
    client.post(link, data={"name": "editor", "password": PASSWORD, "repeated": PASSWORD})
    if client.get("/team").status_code != httpx.codes.FORBIDDEN:
        raise SystemExit("The editor is not logged in.")


def time_history(clients: Clients, compared: Sequence[str]) -> Timings:
    requests: dict[str, tuple[str, dict[str, str | Sequence[str]]]] = {
        "history, newest first": ("/", {}),
        HISTORY: ("/", {"q": FILTER, "sort": "eval_cer"}),
        "history, searched": ("/", {"q": "run-77"}),
        "completion of names": ("/api/names", {"containing": "e"}),
        "run page": (f"/runs/{compared[0]}", {}),
        COMPARISON: ("/compare", {"run": compared}),
    }
    timings = Timings()
    for work, (path, params) in requests.items():
        for _ in range(READS):
            with timings.of(work):
                next(clients).get(path, params=params).raise_for_status()
    for file in [sweep_member(100, next(_seeds)) for _ in range(READS)]:
        with timings.of("upload of 100 steps"):
            next(clients).post("/runs", files=[file]).raise_for_status()
    return timings


def time_wide_run(clients: Clients, metrics: int) -> Timings:
    timings = Timings()
    for state in [wide_state(metrics, next(_seeds)) for _ in range(3)]:
        with timings.of("upload of 20 steps"):
            (run,) = next(clients).post("/runs", files={"file": ("wide", state)}).raise_for_status().json()["runs"]
        paths = {
            "run page": "/runs/{}",
            "one chart": "/runs/{}/figure?metric=loss",
            "run as JSON": "/api/runs/{}",
            "history": "/",
        }
        for work, path in paths.items():
            with timings.of(work):
                next(clients).get(path.format(run["id"])).raise_for_status()
    return timings


def print_table(title: str, columns: dict[int, Timings]) -> None:
    print(f"\n{title:40}" + "".join(f"{size:10,}" for size in columns))
    for work in next(iter(columns.values())):
        print(
            f"{work:40}" + "".join(f"{timings.milliseconds(work):10,.0f}" for timings in columns.values()), flush=True
        )


def measure(kind: str, sizes: Sequence[int]) -> dict[int, Timings]:
    with servers(kind) as (clients, settings):
        upload_sweep(next(clients))
        reply = next(clients).post("/runs", files=[sweep_member(COMPARED_STEPS, next(_seeds)) for _ in range(COMPARED)])
        compared, found = [run["id"] for run in reply.raise_for_status().json()["runs"]], {}
        for size in sizes:
            multiply(settings, (size - max(found, default=UPLOADED)) // UPLOADED)
            matching = next(clients).get("/api/runs", params={"q": FILTER, "limit": 1}).json()["total"]
            if not size / 2 < matching < size:
                raise SystemExit(f"The filter matches {matching:,} runs of {size:,}.")
            found[size] = time_history(clients, compared)
        print_table(f"{kind}: ms, by runs", found)
        print_table(
            f"{kind}: ms, by metrics in a run", {size: time_wide_run(clients, size) for size in (100, 1000, 10_000)}
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, JUDGED_AT, 100_000], help="Thousands, rising.")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    options = parser.parse_args()
    found = {
        kind: measure(kind, options.runs) for kind in ([options.only] if options.only else ["SQLite", "PostgreSQL"])
    }
    judged = found.get("SQLite", {}).get(JUDGED_AT)
    missed = [work for work, target in TARGET_MS.items() if judged and judged.milliseconds(work) > target]
    sys.exit(f"Missed with {JUDGED_AT:,} runs on SQLite: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
