"""Gives memory back to the system after heavy work. glibc would keep what a large upload freed, for good."""

import ctypes
import gc
import platform
import time

_M_ARENA_MAX = -8
# In processor time: the most that counts as quiet between two looks, and the work after which it is worth while.
_QUIET_SECONDS, _SOME_WORK, _MUCH_WORK = 0.02, 0.25, 1.5
# Taking memory again costs time too, so after some work it waits whether more follows.
_PATIENCE_SECONDS = 10


class Memory:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._trimmed_at = self._looked_at = time.process_time()
        self._quiet_since = time.monotonic()
        if self._library:
            # The end of a thread's own arena is never given back, and Python's threads take turns anyway.
            self._library.mallopt(_M_ARENA_MAX, 1)

    def __call__(self) -> bool:
        before, self._looked_at = self._looked_at, time.process_time()
        if self._looked_at - before > _QUIET_SECONDS:
            self._quiet_since = time.monotonic()
            return False
        enough = _SOME_WORK if time.monotonic() - self._quiet_since > _PATIENCE_SECONDS else _MUCH_WORK
        if self._library and before - self._trimmed_at > enough:
            gc.collect()
            self._library.malloc_trim(0)
            self._trimmed_at = time.process_time()
        return False
