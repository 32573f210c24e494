"""Gives memory back to the system after heavy work. glibc would keep what a large upload freed, for good."""

import ctypes
import gc
import platform
import time

_M_ARENA_MAX = -8
# In processor time: the work that makes it worth while, and the most that counts as quiet between two looks.
_WORK_SECONDS, _QUIET_SECONDS = 0.25, 0.02


class Memory:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._trimmed_at = self._looked_at = 0.0
        if self._library:
            # The end of a thread's own arena is never given back, and Python's threads take turns anyway.
            self._library.mallopt(_M_ARENA_MAX, 1)

    def __call__(self) -> bool:
        before, self._looked_at = self._looked_at, time.process_time()
        if self._library and self._looked_at - before < _QUIET_SECONDS and before - self._trimmed_at > _WORK_SECONDS:
            gc.collect()
            self._library.malloc_trim(0)
            self._trimmed_at = time.process_time()
        return False
