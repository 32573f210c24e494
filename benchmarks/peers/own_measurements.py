"""Measurements of Trainboard alone: the peers render no page on the server, and take no whole file."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from ..checking import require
from ..processes import Tree
from .checks import check_curve
from .contenders import Trainboard
from .workload import File

_READS = 15
# Short beside any stall worth finding, and long enough to leave the upload most of the server's time.
_PAUSE_SECONDS = 0.02


def time_run_page(ours: Trainboard, run: str) -> list[float]:
    replies = [ours.fetch(ours.get(ours.page(run))) for _ in range(_READS)]
    for reply in replies:
        require(b'data-metric="loss"' in reply.body and b'class="preview"' in reply.body, "the run page has no curve")
    return [reply.seconds for reply in replies]


def time_comparison_page(ours: Trainboard, runs: Sequence[str]) -> list[float]:
    replies = [ours.fetch(ours.get("/compare", run=list(runs))) for _ in range(_READS)]
    for reply in replies:
        require(all(f'"key":"{run}"'.encode() in reply.body for run in runs), "the comparison lacks a curve")
    return [reply.seconds for reply in replies]


def check_original(ours: Trainboard, run: str, file: File) -> None:
    require(ours.original(run) == file.path.read_bytes(), "the original file does not come back as it was sent")


def slowest_small_page(ours: Trainboard, small_run: str, file: File) -> float:
    """Asks in turn for the history, a small run's page and its chart, for as long as the upload takes."""
    requests = [ours.get("/"), ours.get(ours.page(small_run)), ours.chart([small_run])]
    # A page's first rendering compiles its template, which is no effect of the upload.
    for request in requests:
        ours.fetch(request)
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool:
        uploading = pool.submit(ours.ingest, file.path)
        for request in cycle(requests):
            reply = ours.fetch(request)
            require(small_run.encode() in reply.body, f"{request.url.path} does not show the small run")
            slowest = max(slowest, reply.seconds)
            if uploading.done():
                break
            time.sleep(_PAUSE_SECONDS)
    _check_stored(ours, uploading.result(), file)
    return slowest


def upload_at_once(ours: Trainboard, tree: Tree, files: Sequence[File]) -> tuple[float, float]:
    """Returns the server's peak memory, and the seconds until the last upload was answered."""
    runs: list[str] = []
    began = ended = time.perf_counter()

    def upload_all() -> None:
        nonlocal ended
        with ThreadPoolExecutor(len(files)) as pool:
            runs.extend(pool.map(ours.ingest, [file.path for file in files]))
        ended = time.perf_counter()

    peak = tree.peak_memory(upload_all)
    for run, file in zip(runs, files, strict=True):
        _check_stored(ours, run, file)
    return peak, ended - began


def _check_stored(ours: Trainboard, run: str, file: File) -> None:
    check_curve(ours.parse(ours.fetch(ours.chart([run])).body)[run], file)
