"""Uploads, live jobs and readers that remember what was acknowledged, and hold the stored history to it."""

import json
import random
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx

from ..checking import require
from .target import Target

_METRICS = ("loss", "grad_norm", "learning_rate")
_MOST_BATCHES = 100


@dataclass
class Sent:
    """A run. Its values follow from its name, so that none need be kept."""

    name: str
    # In steps. A request that got no answer may have been stored or not, but never in part.
    tried: set[int] = field(default_factory=set)
    acknowledged: int = 0
    is_upload: bool = True

    def entries(self, steps: int) -> list[dict[str, float]]:
        generator = random.Random(self.name)
        return [{"step": step} | {name: generator.random() for name in _METRICS} for step in range(1, steps + 1)]

    def files(self, steps: int) -> list[tuple[str, tuple[str, bytes]]]:
        state = {"global_step": steps, "max_steps": 10**6, "log_history": self.entries(steps)}
        manifest = {"checkpoints": [{"step": steps, "sha256": f"{steps:064x}"}]}
        documents = {"trainer_state.json": state, "manifest.json": manifest}
        return [("file", (f"{self.name}/{name}", json.dumps(one).encode())) for name, one in documents.items()]


class Load:
    def __init__(self, targets: Sequence[Target], seed: int) -> None:
        self._targets, self._seed = targets, seed
        self._stopping = threading.Event()
        self.runs: list[Sent] = []
        self.unanswered = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        workers = [self._upload] * 2 + [self._log] * 3 + [self._read]
        with ThreadPoolExecutor(len(workers)) as pool:
            futures = [pool.submit(self._repeat, number, work) for number, work in enumerate(workers)]
            try:
                yield
            finally:
                self._stopping.set()
            for future in futures:
                future.result()

    def check(self) -> str:
        with self._targets[0].client() as client:
            stored = [run for page in _pages(client) for run in page]
            by_name = {run["name"]: run for run in stored}
            require(len(by_name) == len(stored), "A run is stored twice.")
            require(by_name.keys() <= {sent.name for sent in self.runs}, "A run is stored that was never sent.")
            for sent in self.runs:
                require(sent.name in by_name or not sent.acknowledged, f"{sent.name} was acknowledged, and is gone.")
                if sent.name in by_name:
                    _check_run(client, sent, by_name[sent.name])
        points = len(_METRICS) * sum(sent.acknowledged for sent in self.runs)
        require(
            {sent.is_upload for sent in self.runs if sent.acknowledged} == {True, False}, "The load never got through."
        )
        return f"{points:,} points in {len(stored):,} runs, each there once; {self.unanswered:,} requests cut off"

    def _repeat(self, number: int, work: Any) -> None:
        generator = random.Random(f"{self._seed} {number}")
        with self._targets[number % len(self._targets)].client() as client:
            while not self._stopping.is_set():
                work(client, generator)

    def _request(self, client: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response | None:
        """None if the server or its database was away. Returns once they are back."""
        try:
            reply = client.request(method, path, **options)
            if reply.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                require(reply.is_success, f"{method} {path} gave {reply.status_code}: {reply.text}")
                return reply
        except httpx.TransportError:
            pass
        self.unanswered += 1
        while not self._stopping.wait(0.1):
            try:
                if client.get("/healthz").is_success:
                    break
            except httpx.TransportError:
                continue
        return None

    def _upload(self, client: httpx.Client, generator: random.Random) -> None:
        sent, steps = Sent(f"upload-{generator.getrandbits(64):x}"), 0
        self.runs.append(sent)
        for _ in range(generator.randint(1, 3)):
            sent.tried.add(steps := steps + generator.choice([10, 300, 3000, 9000]))
            # Without a second try, which would heal a half-stored run.
            if self._request(client, "POST", "/runs", files=sent.files(steps)) is None:
                return
            sent.acknowledged = steps

    def _log(self, client: httpx.Client, generator: random.Random) -> None:
        key, size = f"{generator.getrandbits(128):032x}", generator.choice([1, 20, 200])
        sent = Sent(f"job-{key}", is_upload=False)
        self.runs.append(sent)
        start = {"started_at": "2026-01-01T00:00:00Z", "place": key, "labels": {"name": sent.name}}
        entries, received = sent.entries(size * generator.randint(5, _MOST_BATCHES)), 0
        reply = None
        while received * size < len(entries) and not self._stopping.wait(0.05):
            # Some batches go twice, but not after a failure, where that would heal a loss.
            first = received - generator.randint(0, 1) if reply else received
            batches: list[dict[str, Any]] = [
                {"entries": entries[number * size : (number + 1) * size]} for number in range(first, received + 1)
            ]
            batches[-1]["ending"] = "ended" if (received + 1) * size == len(entries) else None
            sent.tried.add((received + 1) * size)
            body = {"job": key, "start": start, "first": first, "batches": batches}
            if reply := self._request(client, "POST", "/api/live", json=body):
                require(reply.json()["received"] == received + 1, f"{sent.name} has lost acknowledged batches.")
                received += 1
                sent.acknowledged = received * size

    def _read(self, client: httpx.Client, generator: random.Random) -> None:
        listed = self._request(client, "GET", "/api/runs", params={"limit": 5})
        ids = [run["id"] for run in listed.json()["runs"]] if listed else []
        paths = [
            "/",
            "/?q=loss<0.5&sort=loss",
            *(f"/runs/{one}" for one in ids),
            *(f"/api/runs/{one}/export.csv" for one in ids[:1]),
        ]
        paths += ["/compare?run=" + "&run=".join(ids)] * (len(ids) > 1)
        self._request(client, "GET", generator.choice(paths))
        self._stopping.wait(0.1)


def _pages(client: httpx.Client) -> Iterator[list[Any]]:
    total = client.get("/api/runs", params={"limit": 1}).json()["total"]
    for offset in range(0, total, 500):
        yield client.get("/api/runs", params={"limit": 500, "offset": offset}).json()["runs"]


def _check_run(client: httpx.Client, sent: Sent, run: dict[str, Any]) -> None:
    path, steps = f"/api/runs/{run['id']}", run["step"]
    require(
        steps in sent.tried and steps >= sent.acknowledged, f"{sent.name} has {steps} steps, of {sent.acknowledged}."
    )
    entries = sent.entries(steps)
    expected = {
        name: {"steps": list(range(1, steps + 1)), "values": [one[name] for one in entries]} for name in _METRICS
    }
    require(
        client.get(f"{path}/export.json").json()["series"] == expected, f"{sent.name} has other points than were sent."
    )
    counts = {name: found["count"] for name, found in run["metrics"].items()}
    require(counts == dict.fromkeys(_METRICS, steps), f"The statistics of {sent.name} are not those of its points.")
    if sent.is_upload:
        saved = [one["step"] for one in client.get(f"{path}/checkpoints").json()["checkpoints"]]
        require(saved == sorted(one for one in sent.tried if one <= steps), f"{sent.name} has half an upload.")
        (original,) = (file for file in client.get(path).json()["files"] if file["format"] == "trainer_state")
        require(
            json.loads(client.get(original["url"]).content)["log_history"] == entries, f"{sent.name} lacks its file."
        )
