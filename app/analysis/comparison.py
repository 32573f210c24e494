"""What differs between runs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..domain.meaning.words import words_of
from ..domain.metrics import Statistics

_RATIOS = frozenset(
    {"cer", "wer", "accuracy", "acc", "f1", "precision", "recall", "bleu", "sacrebleu", "rouge", "rougel"}
)
# These rarely explain a result.
_DULL_SETTINGS = ("max_steps", "num_train_epochs", "logging_steps", "eval_steps", "save_steps", "seed")
_ERROR_RATES = frozenset({"cer", "wer"})


def value_key(value: Any) -> str:
    """Equal for equal settings: 1 is 1.0, and NaN is NaN."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, sort_keys=True)


def differing_settings(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """A setting that some runs lack differs too, and comes after those whose values do."""
    values: dict[str, list[str]] = {}
    for config in configs:
        for name, value in config.items():
            values.setdefault(name, []).append(value_key(value))
    differing = [name for name, found in values.items() if len(set(found)) > 1 or len(found) < len(configs)]
    return sorted(differing, key=lambda name: len(set(values[name])) == 1)


def has_mixed_scales(metric: str, runs: Sequence[Statistics]) -> bool:
    """Whether some runs seem to log this ratio as a fraction, and others as a percentage."""
    words = set(words_of(metric))
    ranges = [(found.min, found.max) for found in runs if found.min is not None and found.max is not None]
    if not words & _RATIOS or "loss" in words:
        return False
    if not words & _ERROR_RATES:
        return any(high <= 1 for _, high in ranges) and any(high > 1 for _, high in ranges)
    # An untrained model's error rate can be several times 1.
    is_percentage = [low > 1.5 or high > 20 for low, high in ranges]
    return any(is_percentage) and not all(is_percentage)


def telling_settings(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The plain settings that most runs have, and that tell them apart best."""
    values: dict[str, list[str]] = {}
    for config in configs:
        for name, value in config.items():
            if name not in _DULL_SETTINGS and isinstance(value, int | float | str):
                values.setdefault(name, []).append(value_key(value))
    telling = [name for name, found in values.items() if len(set(found)) > 1 and 2 * len(found) > len(configs)]
    return sorted(telling, key=lambda name: (name != "learning_rate", -len(set(values[name]))))
