"""A job that speaks the live protocol by hand, so that a test decides what arrives and when."""

import base64
import hashlib
import json
import secrets
from datetime import UTC, datetime


class FakeJob:
    def __init__(self, board, place="here", labels=None, **start):
        self.board, self.key, self.sent = board, secrets.token_hex(16), 0
        self.start = {"started_at": datetime.now(UTC).isoformat(), "labels": labels or {}, "place": place} | start

    def post(self, *batches, first=None, **fields):
        body = {"job": self.key, "start": self.start, "first": self.sent if first is None else first}
        return self.board.post("/api/live", content=json.dumps(body | {"batches": batches} | fields))

    def send(self, entries=(), is_alive=True, **fields):
        """Returns the run."""
        reply = self.post({"entries": entries} | fields, is_alive=is_alive)
        assert reply.status_code == 200, reply.text
        self.sent = reply.json()["received"]
        return reply.json()


def trainer_job(board, restored=(), **start):
    step = restored[-1]["step"] if restored else None
    return FakeJob(board, is_trainer=True, history=restored, resume_step=step, **start)


def file_part(name, data, **fields):
    return {"name": name, "data": base64.b64encode(data).decode(), "sha256": hashlib.sha256(data).hexdigest()} | fields
