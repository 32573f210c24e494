"""Runs chores again and again, each in a thread of its own, for as long as a server is up."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..domain.errors import UnavailableError

# Does one piece of work, and returns whether more is waiting.
Chore = Callable[[], bool]

_IDLE_SECONDS = 0.5
_SECONDS_AFTER_FAILURE = 5
# Requests come first: a chore rests this many times as long as it worked.
_REST = 6
_REST_IF_URGENT = 0.1
_log = logging.getLogger("trainboard")


@contextmanager
def in_background(*chores: Chore, urgent: Chore) -> Iterator[None]:
    stopping = threading.Event()
    rests = dict.fromkeys(chores, float(_REST)) | {urgent: _REST_IF_URGENT}
    threads = [threading.Thread(target=_repeat, args=(*pair, stopping), daemon=True) for pair in rests.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join(10)


def _repeat(chore: Chore, rest: float, stopping: threading.Event) -> None:
    # The start belongs to the first requests.
    pause = _IDLE_SECONDS
    while not stopping.wait(pause):
        started = time.thread_time()
        try:
            pause = 0 if chore() else _IDLE_SECONDS
            pause = max(pause, (time.thread_time() - started) * rest)
        except UnavailableError:
            pause = _SECONDS_AFTER_FAILURE
        except Exception:
            _log.exception("A background task failed, and will be tried again.")
            pause = _SECONDS_AFTER_FAILURE
