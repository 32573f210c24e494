"""`trainer_state.json`, as transformers and PaddleNLP write it."""

import math
from typing import Any

from ..domain.config import flatten_config
from ..domain.errors import BadInputError
from ..domain.history import History, TrainersBest, TrainerState
from ..domain.limits import MAX_STEP, Limits
from .entries import read_entries
from .fields import as_float, whole_number

_ARGUMENTS = ("max_steps", "num_train_epochs", "train_batch_size", "logging_steps", "eval_steps", "save_steps")
# Some scripts ask for "no end" with the largest 64-bit integer.
_MAX_PLANNED_STEPS = 2**63 - 1


def recognises(document: dict[str, Any]) -> bool:
    return "log_history" in document


def read(document: dict[str, Any], limits: Limits) -> TrainerState:
    entries = document["log_history"]
    if not isinstance(entries, list):
        raise BadInputError('has a "log_history" that is not a list; send the file as the trainer wrote it')
    return state_of(document, read_entries(entries, limits))


def state_of(document: dict[str, Any], history: History) -> TrainerState:
    given = document.get("global_step")
    step = int(history.steps.max(initial=0)) if given is None else whole_number(given, "global_step")
    epoch = as_float(document.get("epoch"))
    return TrainerState(
        history=history,
        step=step,
        max_steps=_max_steps(document.get("max_steps")),
        epoch=epoch if epoch is not None and math.isfinite(epoch) else None,
        arguments=_arguments(document),
        should_stop=_dig(document, "stateful_callbacks", "TrainerControl", "args", "should_training_stop") is True,
        best=_best(document, step),
    )


def _best(document: dict[str, Any], as_of: int) -> TrainersBest:
    value, path = as_float(document.get("best_metric")), document.get("best_model_checkpoint")
    step = as_float(document.get("best_global_step"))
    return TrainersBest(
        value if value is not None and math.isfinite(value) else None,
        path if isinstance(path, str) else None,
        int(step) if step is not None and 0 <= step <= MAX_STEP else None,
        as_of,
    )


def _max_steps(value: Any) -> int | None:
    # -1 is the training argument's own "not set".
    return None if value is None or value == -1 else whole_number(value, "max_steps", _MAX_PLANNED_STEPS)


def _arguments(document: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: _plain(document[name]) for name in _ARGUMENTS if as_float(document.get(name)) is not None}
    trial = document.get("trial_params")
    return (flatten_config(trial) if isinstance(trial, dict) else {}) | arguments


def _plain(number: float) -> float:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
