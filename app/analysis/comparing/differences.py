"""What differs between runs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...domain.config import MODEL_PREFIX
from ...domain.meaning.words import words_of
from ...domain.metrics import Statistics
from .kinds import Kind, kinds_among

_RATIOS = frozenset(
    {"cer", "wer", "accuracy", "acc", "f1", "precision", "recall", "bleu", "sacrebleu", "rouge", "rougel"}
)
_ERROR_RATES = frozenset({"cer", "wer"})


def value_key(value: Any) -> str:
    """A text that is equal for equal settings: 1 is 1.0, also within a list or an object, and NaN is NaN."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return repr(_whole_as_int(value))
    text = json.dumps(value, sort_keys=True)
    if isinstance(value, list | dict) and ".0" in text:
        return json.dumps(json.loads(text, parse_float=lambda digits: _whole_as_int(float(digits))))
    return text


def _whole_as_int(number: float) -> float:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def setting_key(config: Mapping[str, Any], name: str) -> str | None:
    return value_key(config[name]) if name in config else None


def differing_settings(configs: Sequence[Mapping[str, Any]]) -> dict[str, Kind]:
    """The settings that differ, choices first and bookkeeping last.

    Those that some runs only lack come last in their kind.
    """
    values = _values_by_name(configs)
    differing = {name: found for name, found in values.items() if len(set(found)) > 1 or len(found) < len(configs)}
    kinds = kinds_among(differing, len(configs))
    order = sorted(differing, key=lambda name: (kinds[name], len(set(values[name])) == 1, _fame(name)))
    return {name: kinds[name] for name in order}


def defining_settings(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """The differing settings that make runs more than repeats of each other."""
    return [name for name, kind in differing_settings(configs).items() if kind < Kind.SEED]


def _fame(name: str) -> tuple[bool, bool, bool]:
    """Sorts the rate and the model's name first, and last the model's configuration, which follows from its name."""
    return (
        name not in ("learning_rate", "lr", "peak learning_rate"),
        "name_or_path" not in name,
        name.startswith(MODEL_PREFIX),
    )


def _values_by_name(configs: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for config in configs:
        for name, value in config.items():
            values.setdefault(name, []).append(value_key(value))
    return values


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
    """The plain choices that most runs have, and that tell them apart best."""
    plain = (int, float, str)
    values = _values_by_name([{name: one for name, one in each.items() if isinstance(one, plain)} for each in configs])
    telling = [name for name, found in values.items() if len(set(found)) > 1 and 2 * len(found) > len(configs)]
    choices = [
        name
        for name, kind in kinds_among({name: values[name] for name in telling}, len(configs)).items()
        if kind is Kind.CHOICE
    ]
    return sorted(choices, key=lambda name: (_fame(name), -len(set(values[name]))))
