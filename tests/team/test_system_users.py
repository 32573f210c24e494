"""On a shared machine, a server with no account answers only its own system user and root."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from tests.support.board import Board
from tests.support.files import real
from tests.support.programs import UNPRIVILEGED, require
from trainboard.domain.addresses import parse_address
from trainboard.web.guards import locality, socket_owner
from trainboard.web.guards.socket_owner import ask_kernel, is_own_user, owner_of, search_table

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


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_another_user_is_refused_except_for_health(server, monkeypatch, platform):
    monkeypatch.setattr(socket_owner, "sys", SimpleNamespace(platform=platform))
    own = [require("curl"), "--silent", "--noproxy", "*", "-F", f"file=@{real('healthy')}", f"{server.url}/runs"]
    assert '"created"' in subprocess.run(own, capture_output=True, text=True).stdout
    if not UNPRIVILEGED:
        # Only root can become another user, so the server plays the other one.
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        monkeypatch.setattr(psutil, "process_iter", lambda _: ())

    def fetch(path):
        command = [require("curl"), "--silent", "--noproxy", "*", "--write-out", " %{http_code}", server.url + path]
        return subprocess.run(command, capture_output=True, text=True, cwd="/", **UNPRIVILEGED).stdout

    assert "only its own system user" in fetch("/api/runs")
    assert fetch("/api/runs").endswith(" 403")
    assert fetch("/healthz").endswith(" 200")


def test_the_kernel_is_asked_once_per_connection(server, monkeypatch):
    asked = []
    monkeypatch.setattr(locality, "is_own_user", lambda *ends: asked.append(ends) or is_own_user(*ends))
    for _ in range(2):
        with Board(server.url) as board:
            assert [board.total() for _ in range(3)] == [0, 0, 0]
    assert len(asked) == 2
