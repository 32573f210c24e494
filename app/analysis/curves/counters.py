"""Some frameworks log evaluations by a counter of their own. Each belongs at the training step before it."""

import numpy as np

from ...domain.logs import Entries
from ...domain.meaning.roles import is_evaluation, training_loss_among
from ...domain.series import Ints, Mask


def with_batches_in_place(entries: Entries) -> Entries:
    """Moves values such as Lightning's `val_loss_step`, which count validation batches, to their training step."""
    by_batch = [name for name in entries.series if name.endswith("_step") and is_evaluation(name)]
    if not by_batch:
        return entries
    own = entries.holding(by_batch) & ~entries.holding(entries.series.keys() - by_batch)
    return _moved(entries, own, _steps_before(entries, ~own))


def with_evaluations_in_place(entries: Entries) -> Entries:
    """Moves evaluations that MMEngine numbers by epoch, or 0, to their training step. Those merely late stay."""
    if (loss := training_loss_among(entries.series)) is None:
        return entries
    trains = entries.holding([loss, "lr", "learning_rate"])
    before = _steps_before(entries, trains)
    own = ~trains & (before > 0)
    steps, anchors = entries.steps[own], before[own]
    takes_turns = len(np.unique(anchors)) >= len(np.unique(steps))
    return _moved(entries, own, before) if own.any() and (2 * steps <= anchors).all() and takes_turns else entries


def _steps_before(entries: Entries, marked: Mask) -> Ints:
    latest = np.maximum.accumulate(np.where(marked, np.arange(len(entries)), -1))
    return np.where(latest < 0, 0, entries.steps[latest])


def _moved(entries: Entries, which: Mask, to: Ints) -> Entries:
    return entries.at_steps(np.where(which, to, entries.steps))
