"""Logs with one JSON object a line: LLaMA-Factory's, ms-swift's, and plain Trainer entries."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ..domain.errors import UnknownFormatError
from ..domain.history import History, Log, LogKind, TrainerState
from ..domain.limits import Limits
from ..domain.metrics import is_timing
from ..domain.series import Points
from . import trainer_state
from .entries import read_entries
from .fields import as_float, whole_number
from .metric_names import trainer_names
from .text import Lines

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
_LINES_TO_RECOGNISE = 5
# As a share of the peak.
_SPENT_RATE = 0.001


def is_llama_factory(lines: list[Line]) -> bool:
    return "current_steps" in lines[0]


def is_swift(lines: list[Line]) -> bool:
    opening = lines[:_LINES_TO_RECOGNISE]
    return any(
        "step" not in line and line.keys() & _SWIFT_PROGRESS[:3] and line.keys() & _SWIFT_METRICS for line in opening
    )


def are_entries(lines: list[Line]) -> bool:
    return "step" in lines[0]


def read_plain(lines: list[Any], limits: Limits) -> TrainerState | Log:
    """A bare `log_history` is the state file's own, and matches that entry by entry. A loop's own log is not."""
    state = trainer_state.read({"log_history": lines}, limits)
    history = state.history
    if not history.series:
        raise UnknownFormatError("has steps but no logged numbers; send it again once it has some")
    is_foreign = any(name.startswith(("val_", "val/", "valid")) for name in history.series) or "train_loss" in lines[0]
    if "loss" not in history.series and "train_runtime" not in history.series and is_foreign:
        names = trainer_names(history.series)
        return Log(
            LogKind.APPENDED, replace(history, series={names[name]: one for name, one in history.series.items()})
        )
    if isinstance(lines, Lines) and "loss" in history.series and (np.diff(history.series["loss"].steps) < 0).any():
        return Log(LogKind.APPENDED, history)
    epochs = state.history.series.get("epoch")
    return replace(state, epoch=float(epochs.values[-1]) if epochs and np.isfinite(epochs.values[-1]) else None)


def read_llama_factory(lines: list[Line], limits: Limits) -> Log:
    timed: list[tuple[Line, float | None]] = []
    max_steps = None
    for number, line in enumerate(lines, 1):
        step = whole_number(line.get("current_steps"), f"current_steps in line {number}")
        values = {
            _LLAMA_FACTORY_NAMES.get(name, name): value
            for name, value in line.items()
            if name not in _LLAMA_FACTORY_PROGRESS
            and as_float(value) is not None
            and (name, value) != ("total_tokens", 0)
        }
        seconds = _seconds(line.get("elapsed_time"))
        if "loss" in values and line.get("total_steps") is not None:
            max_steps = whole_number(line["total_steps"], f"total_steps in line {number}")
        elif timed and line.get("total_steps") not in (None, max_steps) and max_steps:
            # A job that only evaluates counts batches.
            step = timed[-1][0]["step"]
        if _has_metrics(values, ("throughput", "num_input_tokens_seen", "vram_allocated", "vram_reserved")):
            timed.append((values | {"step": step}, seconds))
        elif step == max_steps == line.get("total_steps") and seconds is not None:
            # All that is left of the closing summary. It keeps a later evaluation off the curve.
            timed.append(({"step": step, "train_runtime": seconds}, seconds))
    return _log(timed, max_steps, limits)


def read_swift(lines: list[Line], limits: Limits) -> Log:
    """The last line is a report that repeats the whole history, and others describe the model."""
    timed, max_steps, best_checkpoint = [], None, None
    for line in lines:
        if isinstance(line.get("best_model_checkpoint"), str):
            best_checkpoint = line["best_model_checkpoint"]
        if "log_history" not in line and "last_model_checkpoint" not in line and (progress := _swift_progress(line)):
            step, max_steps = progress[0], progress[1] or max_steps
            values = {name: value for name, value in line.items() if name not in _SWIFT_PROGRESS}
            if any(as_float(value) is not None for name, value in values.items() if name != "step"):
                timed.append((values | {"step": step}, _seconds(line.get("elapsed_time"))))
    log = _log(timed, max_steps, limits)
    return replace(log, max_steps=max_steps or _end_of_plan(log.history), best_checkpoint=best_checkpoint)


def _end_of_plan(history: History) -> int | None:
    """Without progress bars no line has `max_steps`. A run that closed on a whole epoch with no rate left is done."""
    if not {"train_runtime", "epoch", "learning_rate"} <= history.series.keys():
        return None
    rates = history.series["learning_rate"].values
    is_spent = rates[-1] < _SPENT_RATE * rates.max()
    return int(history.steps.max()) if is_spent and float(history.series["epoch"].values[-1]).is_integer() else None


def _swift_progress(line: Line) -> tuple[int, int | None] | None:
    written = line.get("global_step/max_steps", line.get("iteration", line.get("global_step")))
    if isinstance(written, str) and (fraction := _FRACTION.fullmatch(written)):
        return int(fraction[1]), int(fraction[2])
    return None if written is None else (whole_number(written, "global_step"), None)


def _has_metrics(values: Line, others: Iterable[str]) -> bool:
    ignored = {*others, "epoch", "max_steps", "log_history"}
    return any(as_float(value) is not None for name, value in values.items() if name not in ignored)


def _log(timed: list[tuple[Line, float | None]], max_steps: int | None, limits: Limits) -> Log:
    timed = _without_repeats(timed)
    history = read_entries([entry for entry, _ in timed], limits)
    clocked = [position for position, (_, seconds) in enumerate(timed) if seconds is not None]
    seconds = np.array([timed[position][1] for position in clocked], np.float64)
    # The clock starts again with each resume.
    elapsed = np.cumsum(np.where(np.diff(seconds, prepend=0) < 0, seconds, np.diff(seconds, prepend=0)))
    return Log(LogKind.APPENDED, history, Points(history.steps[clocked], elapsed) if clocked else None, max_steps)


def _without_repeats(timed: list[tuple[Line, float | None]]) -> list[tuple[Line, float | None]]:
    """Several processes can write each line, and a resume can repeat lines to the digit. Only their clocks differ."""
    names = set(chain.from_iterable(entry for entry, _ in timed))
    volatile = {name for name in names if is_timing(name) or "speed" in name or "memory" in name or "vram" in name}
    kept: list[tuple[Line, float | None]] = []
    # What the current line of training holds, with the highest step last.
    seen: dict[int, set[str]] = {}
    trained_to = 0
    for entry, seconds in timed:
        step, content = entry["step"], repr([item for item in entry.items() if item[0] not in volatile])
        if content in seen.get(step, ()):
            continue
        if "loss" in entry:
            while step < trained_to and seen and next(reversed(seen)) >= step:
                seen.popitem()
            trained_to = step
        seen.setdefault(step, set()).add(content)
        kept.append((entry, seconds))
    return kept


def _seconds(text: Any) -> float | None:
    found = next(filter(None, (form.fullmatch(text) for form in _DURATIONS)), None) if isinstance(text, str) else None
    if found is None:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
