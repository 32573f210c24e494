"""`ls`, `show`, `export` and `login`."""

import json
import math
import stat

from tests.support.files import curve, real
from tests.support.servers import run_command
from trainboard.cli.sketch import sketch
from trainboard.client.connection import Server
from trainboard.client.credentials import Credentials


def test_ls_filters_and_keeps_text_as_text(client_board):
    run = client_board.upload(real("diverged"), name="[bold]\x1b[2J")
    client_board.upload(curve([2, 1]), name="plain")
    header, row = run_command({}, "ls", "finding:diverged").stdout.splitlines()
    assert (header.split()[:2], row.split()[:2]) == (["ID", "Name"], [run["id"], "[bold]\\x1b[2J"])
    assert json.loads(run_command({}, "ls", "--json", "--limit", "1").stdout) == client_board.read("/api/runs", limit=1)
    refused = run_command({}, "ls", "loss <")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)


def test_show_draws_the_curves_and_says_what_was_found(client_board):
    run = client_board.upload(real("diverged_nofilter"), name="lr-too-high")
    shown = run_command({}, "show", run["url"]).stdout
    assert shown.startswith("default / lr-too-high: finished, step ")
    assert all(words in shown for words in ("loss: last NaN", "\N{MULTIPLICATION SIGN}", "diverged"))
    assert json.loads(run_command({}, "show", run["id"], "--json").stdout)["findings"][0]["kind"] == "diverged"


def test_a_sketch_keeps_a_spike_and_takes_any_values():
    top, *_, axis, steps = sketch(range(1000), [9 if step == 500 else 1 for step in range(1000)], 56, 4)
    assert (top.split("│")[0].strip(), len(top.split("│")[1]), len(axis), steps.split()) == ("9", 21, 56, ["0", "999"])
    for values in ([math.nan], [1], [1e308, -1e308], [0, 5e-324], [math.inf, 2, 2]):
        assert len(sketch([7] * len(values), values, 0, 3)) == 5


def test_export_writes_what_the_api_serves(client_board, tmp_path):
    run = client_board.upload(real("healthy"))
    served = client_board.get(f"/api/runs/{run['id']}/export.csv").text
    assert run_command({}, "export", run["id"]).stdout.splitlines() == served.splitlines()
    run_command({}, "export", run["id"], "-o", tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text()) == client_board.read(f"/api/runs/{run['id']}/export.json")
    assert run_command({}, "export", "nope", "-o", tmp_path / "run.json").returncode == 1
    assert (tmp_path / "run.json").stat().st_size


def test_login_keeps_a_token_privately_and_for_its_own_server_only(server, team):
    team.member("owner", "editor")
    token = team.with_token("owner", upload_only=True).headers["Authorization"].split()[1]
    assert "trainboard login" in run_command({}, "push", real("healthy"), "--url", server.url).stderr
    assert (run_command({}, "login", server.url, stdin="wrong").returncode, Credentials.file().exists()) == (1, False)
    assert run_command({}, "login", server.url, stdin=f"{token}\n").returncode == 0
    assert stat.S_IMODE(Credentials.file().stat().st_mode) == 0o600
    assert run_command({}, "push", real("healthy")).stdout.startswith("created")
    assert Server.of("http://127.0.0.1:1").token is None
    run_command({}, "logout")
    assert token not in Credentials.file().read_text()
