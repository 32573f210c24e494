"""Logs with one JSON object a line: LLaMA-Factory's, ms-swift's, and plain entries."""

import re
from array import array
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ..analysis.curves.counters import with_evaluations_in_place
from ..domain.errors import BadInputError, UnknownFormatError, perhaps_no_log
from ..domain.logs import Entries
from ..domain.meaning.roles import is_timing
from ..domain.series import Floats
from ..domain.sources import Kind, Source, TrainersBest
from .entries import Columns, as_float, whole_number
from .file import File
from .metric_names import trainer_names

Line = dict[str, Any]

_LLAMA_FACTORY_NAMES = {
    "lr": "learning_rate",
    "accuracy": "rewards/accuracies",
    "total_tokens": "num_input_tokens_seen",
}
_LLAMA_FACTORY_PROGRESS = ("current_steps", "total_steps", "percentage", "elapsed_time", "remaining_time")
_SWIFT_PROGRESS = ("global_step/max_steps", "iteration", "global_step", "percentage", "elapsed_time", "remaining_time")
_SWIFT_METRICS = ("loss", "eval_loss", "learning_rate")
_FRACTION = re.compile(r"(\d{1,15})/(\d{1,15})", re.ASCII)
# `2 days, 3:04:05`, and `2d 3h 4m 5s`.
_DURATIONS = (
    re.compile(r"(?:(\d{1,9}) days?, )?(\d{1,9}):(\d\d):(\d\d)", re.ASCII),
    re.compile(r"(?:(\d{1,9})d ?)?(?:(\d{1,9})h ?)?(?:(\d{1,9})m ?)?(\d{1,9})s", re.ASCII),
)
_LINES_AT_ONCE = 1000
_STEPS_REMEMBERED = 200_000
# As a share of the peak.
_SPENT_RATE = 0.001


def read_plain(file: File) -> list[Source] | None:
    """A bare `log_history` is the state file's own, and matches that entry by entry. A loop's own log is not."""
    if not file.json.opening or "step" not in file.json.opening[0]:
        return None
    columns = Columns(file.allowance)
    for batch in _batches_of(file):
        with perhaps_no_log():
            columns.add(batch)
    entries = columns.entries()
    # A Trainer's own history counts everything by one step.
    entries = entries if "learning_rate" in entries.series else with_evaluations_in_place(entries)
    if not entries.series:
        raise UnknownFormatError("has steps but no logged numbers; send it again once it has some")
    has_own_names = any(name.startswith(("val_", "val/", "valid")) for name in entries.series)
    if not {"loss", "train_runtime"} & entries.series.keys() and (
        has_own_names or "train_loss" in file.json.opening[0]
    ):
        names = trainer_names(entries.series)
        renamed = replace(entries, series={names[name]: one for name, one in entries.series.items()})
        return file.logs(Kind.LINES, renamed, names=names)
    return [file.history(entries)] if file.json.is_list else file.logs(Kind.LINES, entries)


def read_llama_factory(file: File) -> list[Source] | None:
    if not file.json.opening or "current_steps" not in file.json.opening[0]:
        return None
    log, last_step = _TimedLog(file), None
    for number, line in enumerate(lines_of(file), 1):
        step = whole_number(line.get("current_steps"), f"current_steps in line {number}")
        values = {
            _LLAMA_FACTORY_NAMES.get(name, name): value
            for name, value in line.items()
            if name not in _LLAMA_FACTORY_PROGRESS
            and as_float(value) is not None
            and (name, value) != ("total_tokens", 0)
        }
        seconds, total = _seconds(line.get("elapsed_time")), line.get("total_steps")
        if "loss" in values and total is not None:
            log.plan(whole_number(total, f"total_steps in line {number}"))
        elif last_step is not None and total not in (None, log.max_steps) and log.max_steps:
            # A job that only evaluates counts batches.
            step = last_step
        if _has_metrics(values, ("throughput", "num_input_tokens_seen", "vram_allocated", "vram_reserved")):
            log.add(values | {"step": (last_step := step)}, seconds)
        elif step == log.max_steps == total and seconds is not None:
            # All that is left of the closing summary. It keeps a later evaluation off the curve.
            log.add({"step": (last_step := step), "train_runtime": seconds}, seconds)
    return file.logs(Kind.LINES, *log.finish(), plans=log.plans, names=_LLAMA_FACTORY_NAMES)


def read_swift(file: File) -> list[Source] | None:
    """The last line is a report that repeats the whole history, and others describe the model."""
    lines = (line for line in file.json.opening if "step" not in line)
    if not any(line.keys() & _SWIFT_PROGRESS[:3] and line.keys() & _SWIFT_METRICS for line in lines):
        return None
    log, best = _TimedLog(file), TrainersBest()
    for line in lines_of(file):
        if isinstance(line.get("best_model_checkpoint"), str):
            best = TrainersBest(checkpoint=line["best_model_checkpoint"])
        if "log_history" not in line and "last_model_checkpoint" not in line and (progress := _swift_progress(line)):
            log.plan(progress[1])
            values = {name: value for name, value in line.items() if name not in _SWIFT_PROGRESS}
            if any(as_float(value) is not None for name, value in values.items() if name != "step"):
                log.add(values | {"step": progress[0]}, _seconds(line.get("elapsed_time")))
    entries, times = log.finish()
    plans = log.plans or [(0, end) for end in [_end_of_plan(entries)] if end]
    return file.logs(Kind.LINES, entries, times, plans=plans, best=best)


class _TimedLog:
    """Collects entries with their elapsed time.

    Several processes can write each line, and a resume can repeat lines to the digit. Such a line counts once.
    """

    def __init__(self, file: File) -> None:
        self.plans: list[tuple[int, int]] = []
        self.max_steps: int | None = None
        self._columns, self._seconds = Columns(file.allowance), array("d")
        self._waiting: list[Line] = []
        # What the current line of training holds, with the highest step last.
        self._seen: OrderedDict[int, tuple[int, ...]] = OrderedDict()
        self._first_step: int | None = None
        self._trained_to = 0

    def plan(self, max_steps: int | None) -> None:
        if max_steps not in (None, self.max_steps) and max_steps:
            self.max_steps = max_steps
            self.plans.append((len(self._seconds), max_steps))

    def add(self, entry: Line, seconds: float | None) -> None:
        step, seen = entry["step"], self._seen
        content = hash(repr([item for item in entry.items() if not _is_volatile(item[0])]))
        # A rerun of one seed repeats the first lines too, and is another training.
        begins_again = "loss" in entry and step == self._first_step and len(seen) > 2
        if content in seen.get(step, ()) and not begins_again:
            return
        if "loss" in entry:
            while step < self._trained_to and seen and next(reversed(seen)) >= step:
                seen.popitem()
            self._trained_to, self._first_step = step, step if self._first_step is None else self._first_step
        seen[step] = (*seen.get(step, ())[-100:], content)
        if len(seen) > _STEPS_REMEMBERED:
            seen.popitem(last=False)
        self._seconds.append(np.nan if seconds is None else seconds)
        self._waiting.append(entry)
        if len(self._waiting) == _LINES_AT_ONCE:
            self._columns.add(self._waiting)
            self._waiting.clear()

    def finish(self) -> tuple[Entries, Floats | None]:
        self._columns.add(self._waiting)
        times = np.array(self._seconds)
        seconds = times[is_known := ~np.isnan(times)]
        # The clock starts again with each resume.
        times[is_known] = np.cumsum(np.where(np.diff(seconds, prepend=0) < 0, seconds, np.diff(seconds, prepend=0)))
        return self._columns.entries(), times if len(seconds) else None


def _batches_of(file: File) -> Iterator[list[Any]]:
    if file.json.is_lines:
        file.allowance.check_lines(file.text)
    return file.json.batches()


def lines_of(file: File) -> Iterator[Line]:
    for line in chain.from_iterable(_batches_of(file)):
        if not isinstance(line, dict):
            raise BadInputError("has a line that is no object; mend or delete that line")
        # A line that gives no entry takes time too.
        file.allowance.spend(1)
        yield line


@lru_cache(maxsize=4096)
def _is_volatile(name: str) -> bool:
    """Whether it differs between the processes that write one line."""
    return is_timing(name) or "speed" in name or "memory" in name or "vram" in name


def _end_of_plan(entries: Entries) -> int | None:
    """Without progress bars no line has `max_steps`. A run that closed on a whole epoch with no rate left is done."""
    if not {"train_runtime", "epoch", "learning_rate"} <= entries.series.keys():
        return None
    rates = entries.series["learning_rate"].values
    is_spent = rates[-1] < _SPENT_RATE * rates.max()
    return int(entries.steps.max()) if is_spent and float(entries.series["epoch"].values[-1]).is_integer() else None


def _swift_progress(line: Line) -> tuple[int, int | None] | None:
    written = line.get("global_step/max_steps", line.get("iteration", line.get("global_step")))
    if isinstance(written, str) and (fraction := _FRACTION.fullmatch(written)):
        return int(fraction[1]), int(fraction[2])
    return None if written is None else (whole_number(written, "global_step"), None)


def _has_metrics(values: Line, others: Iterable[str]) -> bool:
    ignored = {*others, "epoch", "max_steps", "log_history"}
    return any(as_float(value) is not None for name, value in values.items() if name not in ignored)


def _seconds(text: Any) -> float | None:
    found = next(filter(None, (form.fullmatch(text) for form in _DURATIONS)), None) if isinstance(text, str) else None
    if found is None:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
