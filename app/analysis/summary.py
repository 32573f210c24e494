"""Tells the entries that belong on curves from the closing summary and the evaluations after it."""

import re
from collections.abc import Mapping

import numpy as np

from ..domain.history import History
from ..domain.metrics import LEARNING_RATES, is_evaluation
from ..domain.series import Ints, Mask, Series

_TRAINING_KEYS = ("loss", "grad_norm", *LEARNING_RATES)
_SUMMARY_KEY = re.compile(r"train_(loss|runtime|samples|\w+_per_second|mem_\w+)")


def summary_entries(history: History) -> Mask:
    """An evaluation after the summary may describe the best checkpoint and not the last, so it stays off the curve."""
    training = history.entries_with(_TRAINING_KEYS)
    return _closing(history, training, _summaries(history, training), step_before=0)


def summary_entries_after(history: History, *, was_closed: bool) -> Mask:
    """For the next entries of a history. Without seeing it whole, only the Trainer's own summary can be told."""
    training = history.entries_with(_TRAINING_KEYS)
    summaries = history.entries_with(["train_runtime"]) & history.entries_with(["total_flos"]) & ~training
    summaries[0] |= was_closed and not training[0]
    return _closing(history, training, summaries, step_before=int(history.steps[0]))


def _closing(history: History, training: Mask, summaries: Mask, step_before: int) -> Mask:
    if not summaries.any():
        return summaries
    evaluations = history.entries_with(
        name for name in history.series if is_evaluation(name) or _is_runtime_of_evaluation(name)
    )
    # Trainers with keys of their own show that they train by moving on to a later step.
    training |= (np.diff(history.steps, prepend=step_before) > 0) & ~evaluations & ~summaries
    return _latest(summaries) > _latest(training)


def _summaries(history: History, training: Mask) -> Mask:
    candidates = history.entries_with(["train_loss", "train_runtime"]) & ~training
    certain = candidates & history.entries_with(["total_flos"])
    if certain.any():
        return certain
    # PaddleNLP's summary has no `total_flos`. Nor has an evaluation on the training set, nor a trainer's own
    # `train_loss` curve, but those bring other `train_*` keys or keep coming back.
    own_keys = (name for name in history.series if name.startswith("train_") and not _SUMMARY_KEY.fullmatch(name))
    candidates &= ~history.entries_with(own_keys)
    timed = candidates & history.entries_with(["train_runtime"])
    if timed.any():
        candidates = timed
    keeps_coming_back = len(np.unique(history.steps[candidates])) > (2 if timed.any() else 1)
    return np.zeros_like(candidates) if keeps_coming_back else candidates


def _is_runtime_of_evaluation(name: str) -> bool:
    return name.endswith("_runtime") and name not in ("train_runtime", "interval_runtime")


def _latest(entries: Mask) -> Ints:
    """For each position, that of the latest marked entry so far, or -1."""
    return np.maximum.accumulate(np.where(entries, np.arange(len(entries)), -1))


def summary_rows(summaries: Mapping[str, Series]) -> list[tuple[int, dict[str, float]]]:
    """The step and the values of each entry that went to the summary, in the order of logging."""
    rows: dict[int, tuple[int, dict[str, float]]] = {}
    for name, series in sorted(summaries.items()):
        columns = (series.positions.tolist(), series.steps.tolist(), series.values.tolist())
        for position, step, value in zip(*columns, strict=True):
            rows.setdefault(position, (step, {}))[1][name] = value
    return [rows[position] for position in sorted(rows, key=lambda position: (position < 0, position))]
