"""`trainboard serve`, from the checkout and as installed elsewhere."""

import shutil
import socket
import subprocess
import sys
import zipfile

import pytest

from tests.support.board import Board
from tests.support.files import ROOT, real
from tests.support.servers import run_command, serving_command

PACKAGED = {"app": "trainboard", **{name: f"trainboard/{name}" for name in ("templates", "static", "migrations")}}


def test_the_history_outlives_the_server_and_serves_several_workers(store):
    with serving_command(store) as (url, process), Board(url) as board:
        assert store.get("TRAINBOARD_DATABASE_URL", store["TRAINBOARD_DATA_DIR"]) in process.stdout.readline()
        run = board.upload(real("healthy"))
    with serving_command(store, "--workers", "2") as (url, _), Board(url) as board:
        assert board.run(run)["step"] == 300


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "Can't listen on 127.0.0.1"),
        ({"TRAINBOARD_MAX_FILES": "many"}, "TRAINBOARD_MAX_FILES is not valid"),
        ({"TRAINBOARD_DATABASE_URL": "nonsense"}, "Can't open the history: TRAINBOARD_DATABASE_URL must look like"),
        ({"TRAINBOARD_DATA_DIR": __file__}, "Can't open the history"),
    ],
)
def test_a_failed_start_is_one_line(tmp_path, variables, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_command(
            {"TRAINBOARD_DATA_DIR": str(tmp_path)} | variables, "serve", "--port", taken.getsockname()[1]
        )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert result.stderr.startswith(message)


def test_the_wheel_is_complete_and_serves_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in PACKAGED:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", "*.mako"))
    expected = {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in PACKAGED.items()
        for path in (source / folder).rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    (wheel,) = (source / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info" not in name} == expected
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run(install, check=True, capture_output=True)
    # Proves that the wheel's own files are served, and not the checkout's.
    (site / "trainboard/templates/error.html").write_text("from the wheel")

    variables = {"TRAINBOARD_DATA_DIR": str(tmp_path / "data"), "PYTHONPATH": str(site)}
    with serving_command(variables, executable=site / "bin/trainboard") as (url, _), Board(url) as board:
        assert 'data-metric="loss"' in board.page(board.upload(real("healthy"))["url"])
        assert board.get("/nowhere", headers={"Accept": "text/html"}).text == "from the wheel"
