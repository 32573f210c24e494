"""Collecting timings."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median


class Timings(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    @contextmanager
    def of(self, work: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[work].append(time.perf_counter() - start)

    def milliseconds(self, work: str) -> float:
        """The median."""
        return median(self[work]) * 1000
