"""A run that is logged by MLflow's protocol, with points, params and artifacts."""

import time

import httpx

from tests.support.mlflow import API, ARTIFACTS, START, pairs

from ..checking import require
from .sender import Sender
from .sent import FILE_SIZES, METRICS, Json, Sent

# A call with nothing but points goes to the inbox, so only some have a param too.
_CALLS_PER_PARAM = 5


class Tracked(Sent):
    key = ""
    size = 0

    def send(self, sender: Sender) -> None:
        generator = sender.generator
        self.tried.add(0)
        creation = {"run_name": self.name, "start_time": START}
        while (reply := sender.request("POST", f"{API}runs/create", json=creation)) is None:
            # MLflow's client pauses too. Within a second, an equal request counts as another worker's.
            time.sleep(1)
            if not sender.tries_again():
                return
        self.acknowledged, self.key = 0, reply.json()["run"]["info"]["run_id"]
        self.size = generator.choice([1, 20, 200])
        entries = self.entries(self.size * generator.randint(5, 50))
        for steps in range(self.size, len(entries) + 1, self.size):
            metrics = [
                {"key": name, "value": one[name], "step": one["step"], "timestamp": START + one["step"]}
                for one in entries[steps - self.size : steps]
                for name in METRICS
            ]
            self.tried.add(steps)
            batch = {"run_id": self.key, "metrics": metrics, "params": pairs(self._params_at(steps))}
            if not sender.insist("POST", f"{API}runs/log-batch", json=batch):
                return
            self.acknowledged = steps
            if generator.random() < 0.05:
                name = f"{steps}-{generator.choice(FILE_SIZES)}.bin"
                address = f"{ARTIFACTS}/0/{self.key}/artifacts/{name}"
                self.attached[name] = bool(sender.insist("PUT", address, content=self.content(name)))
        sender.insist("POST", f"{API}runs/update", json={"run_id": self.key, "status": "FINISHED"})

    def check(self, client: httpx.Client, run: Json) -> None:
        super().check(client, run)
        if not self.key:
            return
        steps = run["step"]
        expected = {name: text for step in range(1, steps + 1) for name, text in self._params_at(step).items()}
        params = client.get(f"{API}runs/get", params={"run_id": self.key}).json()["run"]["data"].get("params", [])
        require({one["key"]: one["value"] for one in params} == expected, f"{self.name} has other params.")
        history = client.get(f"{API}metrics/get-history", params={"run_id": self.key, "metric_key": "loss"}).json()
        losses = [one["value"] for one in history.get("metrics", ())]
        require(losses == [one["loss"] for one in self.entries(steps)], f"MLflow's client misreads {self.name}.")

    def _params_at(self, step: int) -> dict[str, str]:
        return {} if step % (self.size * _CALLS_PER_PARAM) else {f"at_{step}": self.name}
