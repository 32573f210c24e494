"""One client of a server that comes and goes."""

import random
import threading
from dataclasses import dataclass
from typing import Any

import httpx

from ..checking import require
from .target import Target

_SECOND_TRIES = 0.7


@dataclass
class Sender:
    target: Target
    client: httpx.Client
    generator: random.Random
    stopping: threading.Event
    unanswered: int = 0
    # Those of them that had reached the server.
    cut_off: int = 0

    def request(self, method: str, path: str, **options: Any) -> httpx.Response | None:
        """None if the server or its database was away. Returns once they are back."""
        try:
            reply = self.client.request(method, path, **options)
        except httpx.TransportError as error:
            self.sit_out(error)
            return None
        if reply.status_code == httpx.codes.SERVICE_UNAVAILABLE:
            self.sit_out(None)
            return None
        require(reply.is_success, f"{method} {path} gave {reply.status_code}: {reply.text}")
        return reply

    def insist(self, method: str, path: str, **options: Any) -> httpx.Response | None:
        reply = self.request(method, path, **options)
        while reply is None and self.tries_again():
            reply = self.request(method, path, **options)
        return reply

    def tries_again(self) -> bool:
        """A second try could double what was stored. Only without one does a half-stored request show."""
        return not self.stopping.is_set() and self.generator.random() < _SECOND_TRIES

    def sit_out(self, error: BaseException | None) -> None:
        self.unanswered += 1
        self.cut_off += not isinstance(error, httpx.ConnectError)
        while not self.stopping.wait(0.1):
            try:
                if self.client.get("/healthz").is_success:
                    break
            except httpx.TransportError:
                continue
