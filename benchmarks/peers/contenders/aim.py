"""Aim, with default settings."""

import base64
import json
import struct
from collections.abc import Sequence
from urllib.parse import quote

import httpx

from ...server import HOST
from .base import Peer, Series

_ALL_POINTS = 10_000_000


class Aim(Peer):
    name = "aim"
    version = "3.29.1"
    caveat = "no system metrics or terminal logs. Too slow to be given the longest run."
    takes_huge = False
    importer = """\
import json, sys, aim
repo, path, name = sys.argv[1:]
run = aim.Run(repo=repo, system_tracking_interval=None, capture_terminal_logs=False)
run.name = name
for entry in json.load(open(path))["log_history"]:
    run.track({key: value for key, value in entry.items() if key != "step"}, step=entry["step"])
run.close()
print(run.hash)
"""
    # The path is in the document while a progress overlay still hides it.
    drawn_js = """document.querySelector("svg path.Line")?.getAttribute("d")?.length > 100
      && !document.querySelector(".ProgressBar__container")?.checkVisibility({ opacityProperty: true })"""

    def prepare(self) -> None:
        super().prepare()
        self.run("aim", "init", f"--repo={self.store}")

    def command(self) -> list[str]:
        return ["aim", "up", f"--repo={self.store}", f"--host={HOST}", f"--port={self.port}", "--yes"]

    def ready(self) -> httpx.Request:
        return self.get("/api/projects/")

    def chart(self, runs: Sequence[str], metric: str = "loss", points: int = 500) -> httpx.Request:
        query = f"metric.name == {metric!r} and run.hash in {list(runs)!r}"
        return self.get("/api/runs/search/metric/", q=query, p=points)

    def parse(self, body: bytes) -> dict[str, Series]:
        # Pairs of a path and a value, each after its length. An array is one byte of type, then 64-bit floats.
        fields: list[bytes] = []
        offset = 0
        while offset < len(body):
            (size,) = struct.unpack_from("<I", body, offset)
            fields.append(body[offset + 4 : offset + 4 + size])
            offset += 4 + size
        runs: dict[str, dict[bytes, tuple[float, ...]]] = {}
        for path, value in zip(fields[::2], fields[1::2], strict=True):
            if path.endswith(b"\xfeblob\xfe"):
                parts = path.split(b"\xfe")
                runs.setdefault(parts[0].decode(), {})[parts[-3]] = struct.unpack_from(f"<{len(value) // 8}d", value, 1)
        return {run: list(zip(map(int, found[b"iters"]), found[b"values"], strict=True)) for run, found in runs.items()}

    def history(self, run: str, metric: str) -> Series:
        return self.parse(self.fetch(self.chart([run], metric, _ALL_POINTS)).body)[run]

    def page(self, run: str) -> str:
        option = {"label": "loss", "type": "metrics", "key": "loss", "value": {"option_name": "loss", "context": None}}
        select = {"options": [option], "query": "", "advancedMode": False, "advancedQuery": ""}
        encoded = quote(json.dumps(select, separators=(",", ":")), safe=":,").encode()
        return "/metrics?select=O-" + base64.urlsafe_b64encode(encoded).decode().rstrip("=")
