"""From whatever a training holds to what the server takes. All is copied, since the caller may change it later."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from enum import Enum
from pathlib import Path
from typing import Any

from ..domain.limits import (
    MAX_KEY_LENGTH,
    MAX_NAME_LENGTH,
    MAX_NOTES_LENGTH,
    MAX_STEP,
    MAX_TAG_LENGTH,
    MAX_TAGS,
    Limits,
)
from .layout import origin_of, place_of
from .process import Messages

Json = dict[str, Any]

_DEEPEST = 16
_LONGEST_LIST = 1000
# By the name of a class or one of its bases. Other objects, such as a model, can lead to all of the memory.
_BUNDLE = re.compile(r"(Namespace|Config(uration)?|Cfg|Settings|Options|Arg(ument)?s|Params|^BaseModel)$")


class Flattener:
    """Gives a number under each name. Nested mappings give `outer/inner`."""

    def __init__(self, messages: Messages) -> None:
        self._messages = messages
        self._checked_names: set[str] = set()

    def numbers(self, values: Mapping[Any, Any]) -> Json:
        if self._checked_names.issuperset(values) and {float, int}.issuperset(map(type, values.values())):
            return dict(values)
        found: Json = {}
        self._add(found, "", values, 0)
        return found

    def _add(self, found: Json, prefix: str, values: Mapping[Any, Any], depth: int) -> None:
        for key, value in values.items():
            name = f"{prefix}{key}"
            if isinstance(value, Mapping) and depth < _DEEPEST:
                self._add(found, f"{name}/", value, depth + 1)
            elif len(name) > MAX_KEY_LENGTH or "\0" in name:
                self._messages.once(name, f"The name {name[:40]!r} is too long or holds a NUL, and is not logged.")
            elif name not in self._checked_names and len(self._checked_names) >= Limits.metrics:
                self._messages.once("limit", f"Names beyond the first {Limits.metrics:,} are not logged.")
            elif (number := as_number(value)) is not None:
                self._checked_names.add(name)
                found[name] = number
            elif value is not None:
                self._messages.once(
                    name, f"{name!r} is a {type(value).__name__} and no single number, and is not logged."
                )


def as_number(value: Any) -> float | None:
    try:
        number = value.item() if hasattr(value, "item") else value
        return None if isinstance(number, str | bytes) else float(number)
    except Exception:
        return None


def as_step(value: Any) -> int:
    step = value if type(value) is int else as_number(value)
    if step is None or not 0 <= step <= MAX_STEP or step != int(step):
        raise ValueError(f"a step must be a whole number from 0 up, not {value!r}")
    return int(step)


def as_json(value: Any, depth: int = 0) -> Any:
    """An object of another type becomes its number, else its text."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Enum):
        return as_json(value.value, depth)
    if type(value).__module__.startswith("omegaconf.") and hasattr(value, "_content"):
        # Unresolved, since an interpolation can fail, or fetch a secret from the environment.
        return as_json(sys.modules["omegaconf"].OmegaConf.to_container(value), depth)
    if isinstance(value, Mapping) and depth < _DEEPEST:
        return {str(key): as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict") and depth < _DEEPEST:
        return as_json(value._asdict(), depth)
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | range) and depth < _DEEPEST:
        return [as_json(item, depth + 1) for item in value]
    if getattr(value, "ndim", None) is not None and hasattr(value, "tolist") and depth < _DEEPEST:
        is_small = value.ndim == 0 or (value.ndim == 1 and len(value) <= _LONGEST_LIST)
        return as_json(value.tolist(), depth + 1) if is_small else f"array of shape {tuple(value.shape)}"
    if depth < _DEEPEST and (fields := _fields_of(value)) is not None:
        return as_json(fields, depth)
    return str(value)[:_LONGEST_LIST] if (number := as_number(value)) is None else number


def _fields_of(value: Any) -> Json | None:
    """None unless the object is a bundle of settings."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    is_bundle = any(_BUNDLE.search(kind.__name__) for kind in type(value).__mro__) and hasattr(value, "__dict__")
    return {name: item for name, item in vars(value).items() if not name.startswith("_")} if is_bundle else None


def as_config(config: Any) -> Json:
    """From a mapping, a dataclass or an object such as argparse's."""
    is_object = not (config is None or isinstance(config, Mapping) or dataclasses.is_dataclass(config))
    plain: Json = as_json(vars(config) if is_object else config) or {}
    return plain


def start_of(
    output_dir: str | os.PathLike[str] | None,
    name: str | None,
    project: str | None,
    tags: str | Iterable[str],
    notes: str,
    run: str | None,
) -> Json:
    """Labels are cut to the server's limits, or it would refuse the whole job."""

    def cut(text: object, length: int) -> str:
        return str(text or "").replace("\0", "")[:length]

    named = [part for tag in ([tags] if isinstance(tags, str) else tags or ()) for part in str(tag).split(",")]
    folder = Path(os.path.abspath(output_dir or "."))  # noqa: PTH100
    labels = {
        "name": cut(name, MAX_NAME_LENGTH),
        "project": cut(project, MAX_NAME_LENGTH),
        "tags": [cut(tag, MAX_TAG_LENGTH) for tag in named[:MAX_TAGS]],
        "notes": cut(notes, MAX_NOTES_LENGTH),
        "run": cut(run, MAX_NAME_LENGTH),
        "origin": origin_of(folder) if output_dir else "",
    }
    return {
        "labels": labels,
        "place": place_of(folder),
        "folder": "/".join(folder.parts[1:][-2:]) if output_dir else None,
    }
