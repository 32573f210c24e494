"""Runs that come as files: trainer states, samples, and a watched log."""

import hashlib
import json

import httpx

from tests.support.producers import lines
from tests.support.samples import png

from ..checking import require
from .sender import Sender
from .sent import Json, Sent

_KNOWN_LINES = 4

Parts = list[tuple[str, tuple[str, bytes]]]


class Upload(Sent):
    def files(self, steps: int) -> Parts:
        state = {"global_step": steps, "max_steps": 10**6, "log_history": self.entries(steps)}
        manifest = {"checkpoints": [{"step": steps, "sha256": f"{steps:064x}"}]}
        documents = {"trainer_state.json": state, "manifest.json": manifest}
        return [("file", (f"{self.name}/{name}", json.dumps(one).encode())) for name, one in documents.items()]

    def send(self, sender: Sender) -> None:
        steps = 0
        for _ in range(sender.generator.randint(1, 3)):
            self.tried.add(steps := steps + sender.generator.choice([10, 300, 3000, 9000]))
            # Without a second try, which would heal a half-stored run.
            if sender.request("POST", "/runs", files=self.files(steps)) is None:
                return
            self.acknowledged = steps

    def check(self, client: httpx.Client, run: Json) -> None:
        super().check(client, run)
        path, steps = f"/api/runs/{run['id']}", run["step"]
        saved = [one["step"] for one in client.get(f"{path}/checkpoints").json()["checkpoints"]]
        require(saved == sorted(one for one in self.tried if one <= steps), f"{self.name} has half an upload.")
        (original,) = (file for file in client.get(path).json()["files"] if file["format"] == "trainer_state")
        require(
            client.get(original["url"]).json()["log_history"] == self.entries(steps), f"{self.name} lacks its file."
        )


class Evaluated(Upload):
    """Its samples follow, each step's with a picture."""

    def send(self, sender: Sender) -> None:
        self.tried.add(steps := 10)
        if (reply := sender.insist("POST", "/runs", files=self.files(steps))) is None:
            return
        self.acknowledged, run = steps, reply.json()["runs"][0]["id"]
        for step in range(1, sender.generator.randint(2, steps)):
            pairs = zip(self.predictions(0), self.predictions(step), strict=True)
            rows = lines(*({"reference": one, "prediction": other, "image": "a.png"} for one, other in pairs))
            files = [("file", ("predictions.jsonl", rows.encode())), ("file", ("a.png", png(step)))]
            self.evaluated[step] = bool(sender.insist("POST", "/runs", files=files, data={"run": run, "step": step}))

    def check(self, client: httpx.Client, run: Json) -> None:
        super().check(client, run)
        path = f"/api/runs/{run['id']}/samples"
        for step in client.get(path).json().get("steps", ()):
            address = client.get(path, params={"step": step}).json()["samples"][0]["media"]
            require(address and client.get(address).content == png(step), f"{self.name} lacks a sample's picture.")


class Watched(Sent):
    """As a watcher does, it sends the new lines, and the whole log where the server asks for that."""

    def send(self, sender: Sender) -> None:
        size = sender.generator.choice([5, 50, 200])
        log = [lines(one) for one in self.entries(size * sender.generator.randint(5, 50))]
        stored: Json = {}
        for steps in range(size, len(log) + 1, size):
            self.tried.add(steps)
            unanswered, is_taken = sender.unanswered, False
            if stored:
                known, new = log[steps - size - _KNOWN_LINES : steps - size], log[steps - size : steps]
                body = stored | {"known": "".join(known), "new": "".join(new)}
                if (reply := sender.insist("POST", "/api/lines", json=body)) is None:
                    return
                is_taken = reply.json()["run"] is not None
                # Only lines that are there already may be refused. The whole log would heal a loss.
                require(is_taken or sender.unanswered > unanswered, f"{self.name} has lost acknowledged lines.")
            if not is_taken:
                data = "".join(log[:steps]).encode()
                if (reply := sender.insist("POST", "/runs", files={"file": (f"{self.name}/log.jsonl", data)})) is None:
                    return
                stored = {"runs": [reply.json()["runs"][0]["id"]], "sha256": hashlib.sha256(data).hexdigest()}
            self.acknowledged = steps
