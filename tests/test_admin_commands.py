"""`trainboard user` and `trainboard token`, and what `serve` prints and logs."""

import re
import subprocess

from tests.support.board import Board
from tests.support.files import curve
from tests.support.programs import free_port
from tests.support.servers import run_command, serving, serving_command, settings_from
from tests.support.team import PASSWORD, Team, shown_secret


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


def test_a_refusal_is_one_line_and_nothing_on_standard_output(new_store):
    result = run_command(new_store("sqlite"), "token", "create", "nobody")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "There is no account named 'nobody'; check the spelling.\n"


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
        share = board.post(f"/api/runs/{board.upload(curve([1]))['id']}/shares", json={}).json()["url"]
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
