"""MLflow, set up to be as light and quick as it can be."""

import json
from collections.abc import Sequence

import httpx

from ...server import HOST
from .base import Peer, Series

_PAGE_SIZE = 25_000


class MLflow(Peer):
    name = "mlflow"
    version = "3.19.0"
    caveat = (
        "one worker, no job runners, and an importer that writes straight to SQLite, all lighter than its defaults. "
        "Its page draws every chart. Too slow to be given the longest run."
    )
    takes_huge = False
    importer = """\
import json, sys, time
from mlflow import MlflowClient
from mlflow.entities import Metric
database, path, name = sys.argv[1:]
client, now = MlflowClient(database), int(time.time() * 1000)
run = client.create_run("0", run_name=name).info.run_id
log = json.load(open(path))["log_history"]
client.log_batch(run, [Metric(k, v, now, entry["step"]) for entry in log for k, v in entry.items() if k != "step"])
client.set_terminated(run)
print(run)
"""
    drawn_js = """[...document.querySelectorAll(".scatterlayer .js-line")].some((element) => {
      for (let up = 0; element && up < 20; up++, element = element.parentElement) {
        if (element.textContent.startsWith("loss")) return true;
      }
    })"""

    def environment(self) -> dict[str, str]:
        return super().environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def target(self) -> str:
        return f"sqlite:///{self.store}/mlflow.db"

    def command(self) -> list[str]:
        place = [f"--backend-store-uri={self.target()}", f"--host={HOST}", f"--port={self.port}"]
        return ["mlflow", "server", *place, "--workers=1"]

    def ready(self) -> httpx.Request:
        return self.get("/health")

    def chart(self, runs: Sequence[str]) -> httpx.Request:
        path = "/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval"
        return self.get(path, run_ids=list(runs), metric_key="loss", max_results=320)

    def parse(self, body: bytes) -> dict[str, Series]:
        curves: dict[str, Series] = {}
        for point in json.loads(body).get("metrics", []):
            curves.setdefault(point["run_id"], []).append((point["step"], point["value"]))
        return curves

    def history(self, run: str, metric: str) -> Series:
        query = {"run_id": run, "metric_key": metric, "max_results": _PAGE_SIZE}
        series: Series = []
        while True:
            reply = json.loads(self.fetch(self.get("/api/2.0/mlflow/metrics/get-history", **query)).body)
            series += [(point["step"], point["value"]) for point in reply.get("metrics", [])]
            if not reply.get("next_page_token"):
                return series
            query["page_token"] = reply["next_page_token"]

    def page(self, run: str) -> str:
        return f"/#/experiments/0/runs/{run}/model-metrics"
