"""On a shared machine, a server with no account answers only its own system user and root."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.board import Board
from tests.support.programs import UNPRIVILEGED, require
from trainboard.web.guards import locality
from trainboard.web.guards.socket_owner import ask_kernel, owner_of, parse_address, search_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who owns a connection")


@contextmanager
def connection():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:
        accepted, peer = listener.accept()
        with accepted:
            yield client, [(parse_address(host), port) for host, port in (peer, accepted.getsockname())]


@pytest.mark.parametrize("look_up", [ask_kernel, search_table])
def test_both_ways_find_the_clients_socket(look_up):
    with connection() as (client, ends):
        assert look_up(*ends) == (os.geteuid(), os.fstat(client.fileno()).st_ino)


def test_a_client_that_has_hung_up_does_not_pass_for_root():
    with connection() as (client, ends):
        client.close()
        assert owner_of(*ends) is None


def test_a_listener_is_not_taken_for_the_client():
    with connection() as (_, (_client, listening)):
        assert owner_of(listening, (listening[0], 1)) is None


def test_another_user_is_refused_except_for_health(server, monkeypatch):
    if not UNPRIVILEGED:
        # Only root can become another user, so the server plays the other one.
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)

    def fetch(path):
        command = [require("curl"), "--silent", "--noproxy", "*", "--write-out", " %{http_code}", server.url + path]
        return subprocess.run(command, capture_output=True, text=True, cwd="/", **UNPRIVILEGED).stdout

    assert "only its own system user" in fetch("/api/runs")
    assert fetch("/api/runs").endswith(" 403")
    assert fetch("/healthz").endswith(" 200")


def test_the_kernel_is_asked_once_per_connection(server, monkeypatch):
    asked = []
    monkeypatch.setattr(locality, "owner_of", lambda *ends: asked.append(ends) or owner_of(*ends))
    for _ in range(2):
        with Board(server.url) as board:
            assert [board.total() for _ in range(3)] == [0, 0, 0]
    assert len(asked) == 2
