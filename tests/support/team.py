"""People to test with."""

import re
import threading
from contextlib import ExitStack
from functools import cache

from tests.support.board import Board
from trainboard.auth.passwords import hash_password
from trainboard.domain.access import OWNER, Role
from trainboard.store.team import accounts, logins, tokens
from trainboard.web.cookies import SESSION_COOKIE

PASSWORD = "correct horse battery"


@cache
def _password_hash():
    return hash_password(PASSWORD)


def shown_secret(response):
    assert response.status_code == 200, response.text
    return re.search(r'<input readonly value="([^"]+)"', response.text)[1]


class Team(ExitStack):
    def __init__(self, server):
        super().__init__()
        self._server = server
        self.callback(finish_noting_token_use)

    def stranger(self, **options):
        return self.enter_context(Board(self._server.url, **options))

    def member(self, name, role=None):
        """A new account's logged-in browser. With no role, the name is the role."""
        with self._server.database.writing(OWNER) as session:
            secret = logins.start(session, accounts.create(session, name, Role(role or name), _password_hash()))
        return self.stranger(headers={"Cookie": f"{SESSION_COOKIE}={secret}"})

    def with_token(self, name, upload_only=False):
        with self._server.database.writing(OWNER) as session:
            secret = tokens.create(session, accounts.get(session, name), "test", upload_only=upload_only)
        return self.stranger(headers={"Authorization": f"Bearer {secret}"})

    def log_in(self, name, password=PASSWORD, **options):
        board = self.stranger(**options)
        return board, board.post("/login", data={"name": name, "password": password})


def set_access(board, project, private, *members):
    project_id = re.search(rf">{project}</a>.*?/projects/(\d+)/access", board.page("/projects"), re.DOTALL)[1]
    return board.post(f"/projects/{project_id}/access", data={"private": private, "member": list(members)})


def finish_noting_token_use():
    for thread in threading.enumerate():
        if thread.name.startswith("note the use"):
            thread.join()
