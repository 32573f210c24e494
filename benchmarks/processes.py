"""A process with all its descendants, since a server may hand its work to children. Needs Linux."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.01
_QUIET_SECONDS = 1.0
_QUIET_SHARE = 0.1
_LONGEST_SETTLING = 60


class Tree:
    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)

    def members(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self._root, *self._root.children(recursive=True)]
        return []

    def cpu_seconds(self) -> float:
        """Children that have ended count too."""
        return sum(self._each(lambda process: sum(process.cpu_times()[:4])))

    def memory(self) -> float:
        """Resident bytes. Pages that processes share count once for each."""
        return sum(self._each(lambda process: process.memory_info().rss))

    def peak_memory(self, work: Callable[[], object]) -> float:
        """Until the server is quiet again, so that work put off until after the reply counts."""
        peak = 0.0
        with ThreadPoolExecutor(1) as pool:
            working, settling = pool.submit(work), pool.submit(self.settle)
            while not settling.done():
                # The kernel's mark for each process catches a peak that falls between two samples.
                peak = max(peak, self.memory(), *self._each(_high_water_mark))
                time.sleep(_SAMPLE_SECONDS)
            working.result()
        return peak

    def settle(self) -> None:
        """Waits for background work to end, so that it slows no later measurement."""
        deadline = time.monotonic() + _LONGEST_SETTLING
        while time.monotonic() < deadline:
            before = self.cpu_seconds()
            time.sleep(_QUIET_SECONDS)
            if self.cpu_seconds() - before < _QUIET_SHARE * _QUIET_SECONDS:
                return

    def stop(self) -> None:
        """Politely at first, so that a database can fold its log in."""
        members = self.members()
        for send in (psutil.Process.terminate, psutil.Process.kill):
            for process in members:
                with suppress(psutil.NoSuchProcess):
                    send(process)
            _, members = psutil.wait_procs(members, timeout=5)

    def _each(self, read: Callable[[psutil.Process], float]) -> list[float]:
        values = []
        for process in self.members():
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                values.append(read(process))
        return values


def _high_water_mark(process: psutil.Process) -> float:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0
