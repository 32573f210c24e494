"""A server with no account is safe with no set-up."""

import asyncio
import re
import stat

import httpx
import pytest

from tests.support.board import detail_of
from tests.support.files import curve


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "example@127.0.0.1"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Proto": "https"},
        {"X-Real-IP": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
    ],
    ids=str,
)
def test_another_host_or_a_proxy_is_refused_except_for_health_and_static_files(board, headers):
    stylesheet = re.search(r'href="(/static/[^"]+\.css)"', board.page("/"))[1]
    board.headers.update(headers)
    for path in ("/", "/api/runs", "/openapi.json", "/nowhere"):
        assert "trainboard user add" in detail_of(board.get(path), 403)
    board.refusal(403, curve([1]))
    assert board.get("/healthz").status_code == board.get(stylesheet).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.2:1", "[::1]:8000"])
def test_any_loopback_host_is_answered(board, host):
    assert board.get("/", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("peer", [("192.0.2.1", 1), None])
def test_the_peer_must_be_on_loopback(server, peer):
    async def fetch():
        # In process: the peer's address is only a label here.
        async with httpx.AsyncClient(transport=httpx.ASGITransport(server.app, client=peer)) as client:
            return await client.get("http://127.0.0.1/api/runs")

    assert asyncio.run(fetch()).status_code == 403


def test_a_public_url_closes_a_server_with_no_account(board_with):
    assert "TRAINBOARD_PUBLIC_URL" in detail_of(board_with(public_url="https://example.org/ml").get("/"), 403)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_a_write_from_another_origin_is_refused(board, headers):
    board.headers.update(headers)
    assert "another origin" in board.refusal(403, curve([1]))
    assert board.total() == 0


def test_a_write_from_its_own_pages_is_taken(board, server):
    board.headers.update({"Origin": server.url, "Sec-Fetch-Site": "same-origin"})
    assert board.upload(curve([1]))["outcome"] == "created"


def test_pages_allow_no_inline_script_and_no_outside_host(board):
    policy = board.get("/").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "http" not in policy
    assert board.get("/docs").status_code == 404


def test_the_data_is_readable_by_its_owner_only(board_with, tmp_path):
    board_with().upload(curve([1]))
    paths = [tmp_path / "data", *(tmp_path / "data").iterdir()]
    assert len(paths) > 1
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}
