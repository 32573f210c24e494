"""`config.json`, `adapter_config.json` and `*_results.json`."""

from typing import Any

from ..domain.attachments import Configuration, Results
from ..domain.config import MODEL_PREFIX, flatten_config
from ..domain.errors import UnknownFormatError
from ..domain.limits import Limits
from .entries import read_entries

_RESULT_PREFIXES = ("train_", "eval_", "test_", "predict_")
_OTHER_RESULTS = ("epoch", "total_flos", "perplexity", "num_input_tokens_seen")


def is_model_config(document: dict[str, Any]) -> bool:
    return isinstance(document.get("model_type"), str) or "architectures" in document


def read_model_config(document: dict[str, Any], _limits: Limits) -> Configuration:
    return Configuration(flatten_config(document, MODEL_PREFIX))


def is_results(document: dict[str, Any]) -> bool:
    """Mostly numbers under the Trainer's prefixes. With a step, it is a log entry."""
    telling = [name for name in document if name.startswith(_RESULT_PREFIXES) and not isinstance(document[name], list)]
    fitting = len(telling) + sum(name in document for name in _OTHER_RESULTS)
    return bool(telling) and 2 * fitting >= len(document) and "step" not in document


def read_results(lines: list[dict[str, Any]], limits: Limits) -> Results:
    history = read_entries([lines[0] | {"step": 0}], limits)
    if not history.series:
        raise UnknownFormatError("holds results, but as text and not as numbers; take the quotes away")
    return Results({name: float(series.values[0]) for name, series in history.series.items()})
