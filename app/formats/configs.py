"""The files that tell of a training without entries: its arguments, its model's config, and its results."""

from typing import Any

from ..domain.config import MODEL_PREFIX, flatten_config
from ..domain.errors import UnknownFormatError
from ..domain.sources import Source
from . import arguments
from .entries import read_entries
from .file import File

_RESULT_PREFIXES = ("train_", "eval_", "test_", "predict_")
_OTHER_RESULTS = ("epoch", "total_flos", "perplexity", "num_input_tokens_seen")


def read_pickled_arguments(file: File) -> list[Source] | None:
    return _arguments(file, arguments.listed_in_pickle(file.data)) if arguments.is_pickled(file.data) else None


def read_arguments(file: File) -> list[Source] | None:
    return _arguments(file, file.json.document) if arguments.are_arguments(file.json.document) else None


def read_adapter_config(file: File) -> list[Source] | None:
    return _config(file) if "peft_type" in file.json.document else None


def read_model_config(file: File) -> list[Source] | None:
    document = file.json.document
    return _config(file) if isinstance(document.get("model_type"), str) or "architectures" in document else None


def read_results(file: File) -> list[Source] | None:
    if len(file.json.opening) != 1 or not _are_results(document := file.json.opening[0]):
        return None
    series = read_entries([document | {"step": 0}], file.allowance).series
    if not series:
        raise UnknownFormatError("holds results, but as text and not as numbers; take the quotes away")
    return file.note(results={name: float(one.values[0]) for name, one in series.items()}, digest=file.json.digest())


def _arguments(file: File, fields: dict[str, Any]) -> list[Source]:
    file.kept = None
    return file.note(settings=arguments.settings_in(fields))


def _config(file: File) -> list[Source]:
    file.withheld.names = [MODEL_PREFIX + name for name in file.withheld.names]
    return file.note(settings=flatten_config(file.json.document, MODEL_PREFIX), digest=file.json.digest())


def _are_results(document: dict[str, Any]) -> bool:
    """Mostly numbers under the Trainer's prefixes. With a step, it is a log entry."""
    telling = [name for name in document if name.startswith(_RESULT_PREFIXES) and not isinstance(document[name], list)]
    fitting = len(telling) + sum(name in document for name in _OTHER_RESULTS)
    return bool(telling) and 2 * fitting >= len(document) and "step" not in document
