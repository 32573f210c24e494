"""Living inside someone else's training process."""

import atexit
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from multiprocessing.util import Finalize
from types import CodeType, FrameType
from typing import Any, NoReturn

from ..domain.wording import printable

# Not SLURM_PROCID: the tasks of one `srun` are as often separate trainings.
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PADDLE_TRAINER_ID", "NODE_RANK", "LOCAL_RANK")
_MOST_MESSAGES = 20


class Messages:
    """On standard error, and never as a warning, which a filter could turn into an exception."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        with suppress(Exception):
            sys.stderr.write(f"trainboard: {printable(text)}\n")

    def once(self, key: str, text: str) -> None:
        if key not in self._said and len(self._said) < _MOST_MESSAGES:
            self._said.add(key)
            self.say(text)

    def about(self, error: Exception) -> None:
        self.once(type(error).__name__, f"Something could not be logged ({error!r}). Training goes on.")

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.about(error)


def is_rank_zero() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    return all(os.environ.get(name, "0").strip() in ("0", "-1", "") for name in _RANK_VARIABLES)


def at_exit(work: Callable[[], None]) -> Callable[[], None]:
    """Returns what cancels it. A child of multiprocessing ends without running atexit's functions."""
    if multiprocessing.parent_process() is not None:
        return Finalize(None, work, exitpriority=0).cancel
    atexit.register(work)
    return lambda: atexit.unregister(work)


def is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and not error.code)


class CrashWatch:
    """Tells at the end of the process whether it has failed since this was made."""

    def __init__(self) -> None:
        self._earlier_error, self._exits = _uncaught_error(), _noted_exits()
        self.note_progress()

    def note_progress(self) -> None:
        """An exit that was asked for before now must have been caught."""
        self._exits.clear()

    def has_crashed(self) -> bool:
        error = _uncaught_error()
        return (error is not self._earlier_error and is_failure(error)) or any(self._exits[-1:])


def _uncaught_error() -> BaseException | None:
    """The latest one that reached the top of the program, or of a notebook's cell."""
    return sys.exception() or getattr(sys, "last_value", None)


@cache
def _noted_exits() -> list[object]:
    """Wraps `sys.exit`, since nothing that runs at exit is told the code, and Hydra and others end a crash with it."""
    codes: list[object] = []
    plain_exit = sys.exit

    @wraps(plain_exit)
    def noted_exit(code: Any = None, /) -> NoReturn:
        if threading.current_thread() is threading.main_thread():
            codes.append(code)
        plain_exit(code)

    sys.exit = noted_exit
    return codes


def watch_for_leaving(function: str) -> Callable[[], bool]:
    """Tells whether this thread has left the nearest function of that name, as it does by an exception."""
    thread = threading.get_ident()
    # The code and not the frame, which would keep the model in memory.
    callers = [code for code in _stack_of(thread) if code.co_name == function]
    return lambda: bool(callers) and not any(code is callers[0] for code in _stack_of(thread))


def _stack_of(thread: int) -> Iterator[CodeType]:
    frame: FrameType | None = sys._current_frames().get(thread)
    while frame is not None:
        yield frame.f_code
        frame = frame.f_back
