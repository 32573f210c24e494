"""Which files of a folder are its weights, how many parameters they hold, and whether they are whole."""

import json
import math
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The first that any file fits names the weights. An adapter comes first: a base model saved beside it is frozen.
_KINDS = [
    re.compile(pattern)
    for pattern in (
        r"(adapter|peft)_model[^/]*\.safetensors",
        r"adapter_model\.bin|(lora|prefix)_model_state[^/]*\.pdparams",
        r"model(-\d+-of-\d+)?\.safetensors",
        r"pytorch_model[^/]*\.bin|model_state[^/]*\.pdparams",
        r"(?!optimizer|master_weights)[^/]*\.safetensors",
        # Under ZeRO-3 each rank's weights lie in its optimizer's file.
        r"global_step\d+/mp_rank_[^/]*_model_states\.pt|global_step\d+/layer_[^/]*\.pt",
        r"global_step\d+/[^/]*_(model|optim)_states\.pt",
        r"pytorch_model_fsdp[^/]*/[^/]*\.distcp",
        r"[^/]+/(adapter_model|model|pytorch_model|diffusion_pytorch_model)[^/]*\.(safetensors|bin)",
        r"[^/]*\.(ckpt|keras|h5|msgpack)|model[^/]*\.pth?",
    )
]
_TENSOR_FILE = re.compile(
    r"(?!training_args).*\.(safetensors|bin|pth?|pdparams|pdopt|distcp|ckpt|keras|h5|msgpack|gguf|onnx)"
)
# The library's own limit.
_MAX_HEADER_BYTES = 100_000_000


@dataclass(frozen=True)
class Inspection:
    # None unless every file tells.
    parameters: int | None
    damage: Sequence[str]


def weights_among(names: Sequence[str]) -> list[str]:
    """In name order."""
    return next((found for kind in _KINDS if (found := sorted(filter(kind.fullmatch, names)))), [])


def is_tensor_file(name: str) -> bool:
    return _TENSOR_FILE.fullmatch(name) is not None


def inspect(folder: Path, weights: Sequence[str], names: Sequence[str]) -> Inspection:
    damage = [f"{name} is missing" for name in _missing_shards(folder, weights, names)]
    counts = []
    for name in weights:
        count, problem = _inspect_safetensors(folder / name) if name.endswith(".safetensors") else _other(folder / name)
        counts.append(count)
        damage += [f"{name} {problem}"] if problem else []
    return Inspection(None if damage or None in counts else sum(filter(None, counts)), damage)


def _missing_shards(folder: Path, weights: Sequence[str], names: Sequence[str]) -> list[str]:
    missing: set[str] = set()
    for index in (name for name in names if name.endswith(".index.json") and "/" not in name):
        try:
            shards = {shard for shard in json.loads((folder / index).read_bytes())["weight_map"].values()}  # noqa: C416
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
        # Another format's index, as after a conversion, says nothing about these weights.
        if shards & set(weights) or not weights:
            missing |= set(map(str, shards)) - set(names)
    return sorted(missing)


def _inspect_safetensors(file: Path) -> tuple[int | None, str]:
    size = file.stat().st_size
    with file.open("rb") as opened:
        opening = opened.read(8)
        length = int.from_bytes(opening, "little")
        if opening == b"version ":
            return None, "is a Git LFS pointer, not the file itself"
        if size >= 8 and length > _MAX_HEADER_BYTES:
            return None, "has no safetensors header"
        if size < 8 + length:
            return None, f"is cut short in its header, at {size:,} bytes"
        try:
            tensors = [tensor for name, tensor in json.loads(opened.read(length)).items() if name != "__metadata__"]
            expected = 8 + length + max((int(tensor["data_offsets"][1]) for tensor in tensors), default=0)
            parameters = sum(math.prod(map(int, tensor["shape"])) for tensor in tensors)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            return None, "has a header that can't be read"
    if size != expected:
        return None, f"is {'cut short' if size < expected else 'too long'}, with {size:,} bytes of {expected:,}"
    return parameters, ""


def _other(file: Path) -> tuple[None, str]:
    """torch writes a zip, whose directory comes last."""
    with file.open("rb") as opened:
        opening = opened.read(4)
        is_cut = not opening or (opening == b"PK\x03\x04" and not zipfile.is_zipfile(opened))
    return None, f"is cut short, at {file.stat().st_size:,} bytes" if is_cut else ""
