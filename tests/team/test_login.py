from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlmodel import select

from tests.support.board import Board, detail_of
from tests.support.files import curve
from tests.support.servers import serving, settings_from
from tests.support.team import PASSWORD, Team
from trainboard.domain.access import OWNER
from trainboard.store.tables import Account, LoginAttempt, LoginSession


def is_in(board):
    return board.get("/api/runs").status_code == 200


def test_the_first_account_closes_a_running_server(board, team):
    assert is_in(board)
    team.member("admin")
    assert board.get("/api/runs").headers["www-authenticate"] == "Bearer"
    assert board.get("/runs/abc?tails=1").headers["location"] == "/login?next=%2Fruns%2Fabc%3Ftails%3D1"


def test_logging_in_and_out(team):
    team.member("Editor", "editor")
    board, response = team.log_in(" eDITOR ")
    assert {"HttpOnly", "SameSite=lax", "Path=/"} <= set(response.headers["set-cookie"].split("; "))
    assert is_in(board)
    copy = team.stranger(cookies=dict(board.cookies))
    board.post("/logout")
    assert not board.cookies
    assert not is_in(copy)


def test_with_an_account_any_host_and_a_proxy_are_answered(team):
    board = team.member("viewer")
    board.headers.update({"Host": "gpu-box.example:8000", "X-Forwarded-For": "192.0.2.1"})
    assert is_in(board)


@pytest.mark.parametrize(
    ("wanted", "location"),
    [
        ("/runs/a?b=1", "/runs/a?b=1"),
        *((bad, "/") for bad in ("//example.org", "/\\example.org", "https://x", "/\t/x")),
    ],
)
def test_login_leads_only_to_its_own_pages(team, wanted, location):
    team.member("viewer")
    response = team.stranger().post("/login", params={"next": wanted}, data={"name": "viewer", "password": PASSWORD})
    assert response.headers["location"] == location


def test_a_wrong_name_and_a_wrong_password_look_alike(team):
    team.member("viewer")
    replies = [team.log_in(*wrong)[1] for wrong in (("viewer", "wrong"), ("nobody", PASSWORD), ("\0", ""))]
    assert len({detail_of(reply, 401) for reply in replies}) == 1


def test_guessing_is_throttled_even_in_parallel_and_only_for_a_while(team, server):
    team.member("viewer")
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: team.log_in("viewer", "wrong")[1].status_code, range(8)))
    assert statuses == [401] * 5 + [429] * 3
    assert "15 minutes" in detail_of(team.log_in("viewer")[1], 429)
    server.age(LoginAttempt.at, timedelta(minutes=15))
    assert is_in(team.log_in("viewer")[0])


def test_a_guesser_elsewhere_does_not_lock_the_owner_out(team):
    team.member("viewer")
    for _ in range(6):
        team.log_in("viewer", "wrong", headers={"X-Forwarded-For": "192.0.2.1"})
    assert is_in(team.log_in("viewer")[0])


def test_a_session_expires(team, server):
    board = team.member("viewer")
    server.age(LoginSession.expires_at, timedelta(days=30))
    assert not is_in(board)


def test_changing_the_password_needs_the_old_one_and_ends_other_sessions(team, server):
    other = team.member("viewer")
    board, _ = team.log_in("viewer")

    def change(current, password, repeated=None):
        data = {"current": current, "password": password, "repeated": repeated or password}
        return board.post("/account/password", data=data)

    assert change("wrong", "a new password").status_code == 401
    assert "8 to" in detail_of(change(PASSWORD, "short"), 422)
    assert "differ" in detail_of(change(PASSWORD, "a new password", "a nwe password"), 422)
    assert change(PASSWORD, "a new caf\u00e9").status_code == 303
    assert (is_in(board), is_in(other), is_in(team.log_in("viewer")[0])) == (True, False, False)
    assert is_in(team.log_in("viewer", "a new cafe\u0301")[0])
    with server.database.reading(OWNER) as session:
        assert session.exec(select(Account.password_hash)).one().startswith("$argon2id$")


def test_a_strangers_form_can_not_be_large(team):
    team.member("viewer")
    assert "1 MB" in detail_of(team.log_in("viewer", "x" * 2**20)[1], 413)


def test_the_public_url_gives_the_allowed_host_the_links_and_a_secure_cookie(store):
    public = {"TRAINBOARD_PUBLIC_URL": "https://lab.example:8443/ml/"}
    with serving(settings_from(store | public)) as server, Team(server) as team:
        board = team.member("editor")
        cookie = team.log_in("editor")[1].headers["set-cookie"]
        assert {"Secure", "Path=/ml"} <= set(cookie.split("; "))
        for host, status in (("lab.example:8443", 200), ("lab.example", 200), ("other.example", 403)):
            assert board.get("/ml/api/runs", headers={"Host": host}).status_code == status
        board.headers["Host"] = "lab.example"
        for origin in ("http://lab.example:8443", "https://lab.example"):
            assert board.post("/logout", headers={"Origin": origin}).status_code == 403
        board.headers["Origin"] = "https://lab.example:8443"
        assert board.upload(curve([1]))["url"].startswith("https://lab.example:8443/ml/runs/")
        with Board(server.url, headers={"Host": "10.0.0.1"}) as probe:
            assert probe.get("/healthz").status_code == 200
