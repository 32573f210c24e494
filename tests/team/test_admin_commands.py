"""`trainboard user` and `trainboard token`, and what `serve` prints and logs."""

import re
import shutil
import subprocess

import pytest

from tests.support.board import Board
from tests.support.files import curve
from tests.support.history import STORED
from tests.support.programs import free_port
from tests.support.servers import run_command, serving, serving_command, settings_from
from tests.support.team import PASSWORD, Team, finish_noting_token_use, shown_secret


def test_accounts_and_tokens_are_managed_with_no_server(store):
    def trainboard(*arguments, stdin=""):
        result = run_command(store, *arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    trainboard("user", "add", "editor", "--role", "editor", "--password-stdin", stdin=f"{PASSWORD}\r\n")
    (token,) = trainboard("token", "create", "editor", "--name", "[red]\x1b[2J").splitlines()
    with serving(settings_from(store)) as server, Team(server) as team:
        browser, _ = team.log_in("editor")
        program = team.stranger(headers={"Authorization": f"Bearer {token}"})
        assert program.upload(curve([1]))["id"] == browser.read("/api/runs")["runs"][0]["id"]
        finish_noting_token_use()
        assert re.search(r"1 +\[red\]\\x1b\[2J +all +\d{4}-", trainboard("token", "list", "editor"))
        trainboard("token", "revoke", "editor", 1)
        program.refusal(401, curve([1]))
        trainboard("user", "password", "editor", "--password-stdin", stdin="another password")
        assert browser.get("/api/runs").status_code == 401
        trainboard("user", "role", "editor", "viewer")
        trainboard("user", "disable", "editor")
        assert re.search(r"editor +viewer +disabled", trainboard("user", "list"))
        trainboard("user", "enable", "editor")
        assert team.log_in("editor", "another password")[0].total() == 1


@pytest.mark.parametrize("command", [("token", "create", "nobody"), ("user", "list"), ("backup", "/dev/null/x")])
def test_a_command_creates_no_history_where_there_is_none(tmp_path, command):
    result = run_command({"TRAINBOARD_DATA_DIR": str(tmp_path / "typo")}, *command)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "There is no history in" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_command_does_not_migrate_under_a_server_that_may_be_running(tmp_path):
    shutil.copyfile(STORED / "0002.db", tmp_path / "trainboard.db")
    assert "older format" in run_command({"TRAINBOARD_DATA_DIR": str(tmp_path)}, "user", "list").stderr


def test_a_database_that_is_down_is_named_without_its_password(tmp_path):
    url = f"postgresql://test:hunter22@127.0.0.1:{free_port()}/none"
    result = run_command({"TRAINBOARD_DATABASE_URL": url}, "user", "list")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "Connection refused" in result.stderr
    assert "hunter22" not in result.stderr


def test_a_public_server_prints_a_link_for_the_first_admin_and_logs_no_secret(new_store):
    store = new_store("sqlite")
    with serving_command(store, "--host", "0.0.0.0", stderr=subprocess.PIPE) as (url, process), Board(url) as board:
        process.stdout.readline()
        link = process.stdout.readline().split()[-1]
        board.post(link, data={"name": "admin", "password": PASSWORD, "repeated": PASSWORD})
        token = shown_secret(board.post("/account/tokens", data={"name": "a"}))
        share = board.share(board.upload(curve([1])))["url"]
        board.page(share)
        board.get(
            share.replace("/share/", "/shrae/"), params={"token": token}, headers={"Authorization": f"Bearer {token}"}
        )
        process.terminate()
        log = process.stderr.read()
        secrets = [link[-43:], share[-43:], token, PASSWORD, *board.cookies.values()]
    assert '"GET /share/*** HTTP/1.1" 200' in log
    assert [secret for secret in secrets if secret in log] == []
    with serving_command(store, "--host", "0.0.0.0") as (url, process), Board(url) as board:
        board.read("/healthz")
        process.terminate()
        assert "/invite/" not in process.stdout.read()
