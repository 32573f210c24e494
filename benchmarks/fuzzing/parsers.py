"""Fuzzes one target for a while, in a process of its own."""

import multiprocessing
import os
import re
from pathlib import Path
from tempfile import NamedTemporaryFile

_BOUNDS = ("-max_len=65536", "-timeout=20", "-rss_limit_mb=1500", "-entropic_scale_per_exec_time=1")


def fuzz(target: str, corpus: Path, faults: Path, seconds: int, seed: int) -> str:
    # The code is instrumented once for all targets.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"{__package__}.engine"])
    flags = [str(corpus), f"-max_total_time={seconds}", f"-seed={seed}", f"-artifact_prefix={faults}/{target}-"]
    with NamedTemporaryFile() as log:
        process = context.Process(target=_work, args=(target, faults, [*flags, *_BOUNDS], log.name))
        process.start()
        process.join()
        output = log.read().decode(errors="replace")
    if process.exitcode:
        (faults / f"{target}-ended.txt").write_text(output[-10_000:])
    count, branches = [(0, 0), *re.findall(r"^#(\d+)\s.* cov: (\d+)", output, re.MULTILINE)][-1]
    return f"{target}: {int(count):,} inputs, {int(branches):,} branches"


def _work(target: str, faults: Path, flags: list[str], log: str) -> None:
    from .engine import run_atheris

    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    run_atheris(target, faults, flags)
