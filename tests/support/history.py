"""A small history with something of everything, and the check that it is all still there.

`python -m tests.support.history` writes it to `tests/stored` in the current format: once, when a format is new.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.files import ROOT, in_folder, logged_curves, manifest, real
from tests.support.producers import lines, llama_factory
from tests.support.servers import serving
from tests.support.team import Team
from trainboard.backup.archive import write_backup
from trainboard.settings import Settings
from trainboard.store.migrate import known_versions

STORED = ROOT / "tests" / "stored"


def fill(server):
    with Team(server) as team:
        board = team.member("owner", "editor")
        team.member("viewer")
        team.with_token("owner")
        board.post("/projects", data={"name": "other", "private": True})
        checkpoints = ("healthy/manifest.json", manifest(100, 200))
        run = board.upload(in_folder("healthy"), checkpoints, tags="ocr,损失", notes="First try.")
        board.upload(in_folder("resumed_fork"))
        board.upload(in_folder("resumed_same"), run=run["id"])
        board.upload(in_folder("diverged_nofilter"), project="other")
        board.post(f"/api/runs/{run['id']}/comments", json={"text": "Resumed here.", "step": 250})
        board.change(board.upload(in_folder("multi_eval")), name="renamed", project="old", starred=True, trashed=True)
        board.change(board.upload(lines(*llama_factory(1, 8), *llama_factory(6, 7, shift=1)), name="log"), trashed=True)
        return board.share(run)["url"].removeprefix(server.url)


def assert_whole(server, version):
    with Team(server) as team:
        board = team.log_in("owner")[0] if version >= "0002" else team.stranger()
        runs = {run["name"]: board.run(run) for run in board.read("/api/runs")["runs"]}
        sources = {"diverged_nofilter": "diverged_nofilter", "resumed_fork": "resumed_fork", "healthy": "resumed_same"}
        assert list(runs) == list(sources)
        for name, run in runs.items():
            original = real(sources[name])
            points = {metric: board.points(run, metric) for metric in run["metrics"]}
            assert points == logged_curves(json.loads(original.read_text()))
            assert board.get(run["files"][-1]["url"]).content == original.read_bytes()
            assert board.upload(original, project=run["project"])["outcome"] == "unchanged"
            assert 'data-metric="loss"' in board.page(run["url"])

        healthy = runs["healthy"]
        assert (healthy["tags"], healthy["notes"], healthy["config"]["max_steps"]) == (
            ["ocr", "损失"],
            "First try.",
            300,
        )
        assert board.ledger(healthy)["checkpoints"] == manifest(100, 200)["checkpoints"]
        assert board.series(healthy, "loss", tail=1)["steps"] == [260, 270, 280, 290, 300]
        assert runs["resumed_fork"]["forked_from"] == {"id": healthy["id"], "step": 200}
        assert runs["diverged_nofilter"]["metrics"]["loss"]["last"] == "NaN"
        if version >= "0002":
            (comment,) = board.read(f"/api/runs/{healthy['id']}/comments")["comments"]
            assert (comment["author"], comment["step"], healthy["uploaded_by"]) == ("owner", 250, "owner")
            assert "Never used" in board.page("/account")
            assert team.log_in("viewer")[0].total() == 2
        if version >= "0003":
            assert board.names(trash=True, q="is:starred") == ["renamed"]
            assert board.upload(real("multi_eval"), name="multi_eval")["name"] == "renamed"
        if version >= "0004":
            log = board.stored(lines(*llama_factory(1, 8), *llama_factory(6, 9, shift=1)))
            assert (log["name"], log["step"], len(log["tails"])) == ("log", 9, 1)
        assert board.upload(real("iterable"), project="new")["outcome"] == "created"


def main():
    version = known_versions()[-1]
    with TemporaryDirectory() as folder, serving(Settings(data_dir=Path(folder), database_url=None)) as server:
        fill(server)
        write_backup(server.database, STORED / f"{version}.backup")
        with closing(sqlite3.connect(Path(folder, "trainboard.db"))) as connection:
            connection.execute("PRAGMA page_size=1024")
            connection.execute("VACUUM INTO ?", [str(STORED / f"{version}.db")])


if __name__ == "__main__":
    main()
