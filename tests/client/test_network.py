"""Proxies and certificates, as clusters set them."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import trustme

import trainboard
from tests.support.servers import run_command, unused_url
from trainboard.client.network import proxy_for


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("all", "http", "https", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)


@contextmanager
def empty_history(context=None):
    """Yields its port, and the addresses that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path.partition("?")[0])
            self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 21\r\n\r\n{"runs":[],"total":0}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, asked
        server.shutdown()


@pytest.mark.parametrize(
    "variables",
    [{"ALL_PROXY": "socks5://127.0.0.1:1"}, {"all_proxy": "nonsense://"}, {"NO_PROXY": "[::1],fd00::/8,a:b:c,*.lab"}],
)
def test_no_proxy_setting_breaks_the_way_to_loopback(client_board, variables):
    result = run_command({"HTTP_PROXY": unused_url()} | variables, "ls")
    assert (result.returncode, result.stderr) == (0, "There are no runs yet.\n")


@pytest.mark.parametrize(
    ("exempt", "address", "is_direct"),
    [
        ("fd00::/8", "http://[fd00::5]:8000", True),
        ("fd00::/8,[::1]", "http://board.example", False),
        ("192.0.2.0/24", "http://192.0.2.7", True),
        (" a , .Example ", "https://board.example", True),
        ("example", "http://myexample", False),
        ("board.example:8000", "http://board.example:8000", True),
        ("board.example:8000", "http://board.example", False),
        ("*", "http://board.example", True),
    ],
)
def test_which_addresses_no_proxy_covers(monkeypatch, exempt, address, is_direct):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(httpx.URL(address)) == (None if is_direct else "socks5://127.0.0.1:1")


def test_another_host_is_reached_through_the_proxy_and_a_bad_proxy_is_one_line():
    with empty_history() as (port, asked):
        results = [
            run_command({"TRAINBOARD_URL": "board.invalid", "ALL_PROXY": proxy, "NO_PROXY": "[::1]"}, "ls")
            for proxy in (f"127.0.0.1:{port}", "ftp://127.0.0.1:1", unused_url().replace("http", "socks5"))
        ]
    assert (asked, [one.returncode for one in results]) == (["http://board.invalid/api/runs"], [0, 1, 1])
    assert [one.stderr[:12] for one in results[1:]] == ["The proxy in", "Can't reach "]


def test_an_authority_in_the_systems_store_is_trusted(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with empty_history(context) as (port, _):
        with (
            pytest.raises(trainboard.TrainboardError, match="certificate"),
            trainboard.Client(f"https://127.0.0.1:{port}") as client,
        ):
            client.runs()
        # Where OpenSSL looks for the system's store.
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        with trainboard.Client(f"https://127.0.0.1:{port}") as client:
            assert client.runs() == []
