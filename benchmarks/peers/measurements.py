"""Single measurements that any contender can be put through. Each checks the answers that it times."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from ..checking import require
from .checks import check_curve, has_spike, is_exact, reaches_end
from .contenders.base import TIMEOUT, Contender
from .serving import Server
from .workload import File

_MOST_READS = 15
_FEWEST_READS = 3
_READING_SECONDS = 5


@dataclass(frozen=True)
class Import:
    run: str
    seconds: float
    first_chart_seconds: float


@dataclass(frozen=True)
class Chart:
    seconds: list[float]
    cpu_seconds: float
    points: int
    has_spikes: bool


def time_loads(file: File) -> float:
    data = file.path.read_bytes()
    began = time.perf_counter()
    document = json.loads(data)
    seconds = time.perf_counter() - began
    require(document["global_step"] == file.steps, "the generated file is not whole")
    return seconds


def time_import(contender: Contender, file: File) -> Import:
    """From the importer's launch until the loss chart has the last step."""
    began = time.perf_counter()
    return await_last_step(contender, contender.ingest(file.path), file, began)


def await_last_step(contender: Contender, run: str, file: File, began: float) -> Import:
    while True:
        asked = time.perf_counter() - began
        reply = contender.fetch(contender.chart([run]))
        series = contender.parse(reply.body).get(run, [])
        if reaches_end(series, file):
            check_curve(series, file)
            # A peer's slow chart is not held against its import. Ours counts, so that no work can hide in it.
            return Import(run, asked if contender.is_peer else asked + reply.seconds, reply.seconds)
        require(asked < TIMEOUT, "the last step is never served")
        time.sleep(0.05)


def time_chart(server: Server, runs: Mapping[str, File]) -> Chart:
    contender = server.contender
    server.tree.settle()
    cpu_before = server.tree.cpu_seconds()
    replies = [contender.fetch(contender.chart(list(runs))) for _ in range(_FEWEST_READS)]
    while len(replies) < _MOST_READS and sum(reply.seconds for reply in replies) < _READING_SECONDS:
        replies.append(contender.fetch(contender.chart(list(runs))))
    cpu_seconds = (server.tree.cpu_seconds() - cpu_before) / len(replies)
    for reply in replies:
        curves = contender.parse(reply.body)
        require(curves.keys() == runs.keys(), "the chart is not of the runs asked for")
        for run, file in runs.items():
            check_curve(curves[run], file)
    has_spikes = all(has_spike(curves[run], file) for run, file in runs.items())
    require(has_spikes or contender.is_peer, "the chart has lost a spike")
    return Chart([reply.seconds for reply in replies], cpu_seconds, sum(map(len, curves.values())), has_spikes)


def reads_back_exactly(contender: Contender, run: str, file: File) -> bool:
    histories = {metric: contender.history(run, metric) for metric in file.curves}
    for metric, series in histories.items():
        check_curve(series, file, metric)
    return all(is_exact(series, file, metric) for metric, series in histories.items())
