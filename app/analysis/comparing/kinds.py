"""What a setting is for, by its name. Only a choice can define a group of runs or explain a result."""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import lru_cache

from ...domain.meaning.words import words_of


class Kind(IntEnum):
    """What a setting is for, in the order in which differences are worth reading."""

    CHOICE = 0
    # It follows from a choice, as the number of steps does from the batch size. It stands in where that is not known.
    CONSEQUENCE = 1
    SEED = 2
    BOOKKEEPING = 3


_SEED = re.compile(r"\b(seeds?|random state|rng|repeat|repetition|replicate|fold)$|^seed\b")
_PLACE = r"(dir|directory|folder|path|file|root|prefix|name|id|url|uri|to|model)"
_BOOKKEEPING = re.compile(
    "|".join(
        (
            rf"\b(out|outputs?|save|saving|work|working|results?|cache|tmp|export|logs?|tb) {_PLACE}$",
            r"\b(ckpt|checkpoints?|default root) (dir|directory|folder)$",
            r"\b(run|exp|experiment|job|trial|sweep|project|group) (dir|path|name|id|uuid|number|index|tags?)$",
            r"\b(out|save|work|log|run|exp)(dir|name)$",
            r"^(name|id|uuid|out|output|project|group|tags?|notes?|comment|description|date|time|timestamp|started)$",
            r"^(host|hostname|node|pid|port|verbose|debug|device|gpu|gpu id|resume|workers)$",
            r"\b(logging|logger|loggers|wandb|mlflow|tensorboard|comet|neptune|trackio|swanlab|slurm|tqdm)\b",
            r"\b(log|print|save|eval|evaluation|val|valid|validation|checkpoint|ckpt) "
            r"(steps?|every|interval|freq|frequency|period|strategy|delay|level|check interval|on|only|total limit)\b",
            r"\b(report to|resume from|fingerprint|(local|global|node) rank|master (addr|port)|dist url|overwrite)\b",
            r"\b(num workers|pin memory|prefetch factor|persistent workers|save safetensors|eval batch size)$",
            r"\b(transformers|peft) version$|\b(start|created|end) (time|at)$|\bcheck val every\b|\bprogress bar\b",
            r"\bvisible devices$|\bto hub$|^hub (model id|strategy|private|token|always|revision)",
        )
    )
)
# Where the weights came from is no bookkeeping, however the path is called.
_STARTING_POINT = re.compile(r"\b(pretrained|init|initial|base|teacher)\b")
_WHAT_IS_TRAINED = re.compile(r"(model|path|dataset|data|arch|backbone|optim|optimizer|scheduler)( name| id| type)?$")
_FEWEST_TO_SEE_A_LABEL = 4
_CONSEQUENCE = re.compile(r"^(max steps|model (trainable )?parameters)$")


@lru_cache(maxsize=8192)
def kind_of(name: str) -> Kind:
    words = " ".join(words_of(name))
    if _SEED.search(words):
        return Kind.SEED
    if _BOOKKEEPING.search(words) and not _STARTING_POINT.search(words):
        return Kind.BOOKKEEPING
    return Kind.CONSEQUENCE if _CONSEQUENCE.search(words) else Kind.CHOICE


def kinds_among(values: Mapping[str, Sequence[str]], runs: int) -> dict[str, Kind]:
    """The kind of each setting, given its values as JSON. Among seeds, a text that no two runs share is a label."""
    kinds = {name: kind_of(name) for name in values}
    seeds = (len(set(values[name])) for name, kind in kinds.items() if kind is Kind.SEED)
    if runs < _FEWEST_TO_SEE_A_LABEL or (most_seeds := max(seeds, default=0)) < 2:
        return kinds
    labels = {name for name, found in values.items() if len(set(found)) == runs and all(one[0] == '"' for one in found)}
    # Only where other choices are repeated over the same seeds is a model's name no more than its run's label.
    is_a_grid = most_seeds < runs and any(kind is Kind.CHOICE and name not in labels for name, kind in kinds.items())
    if not is_a_grid:
        labels = {name for name in labels if not _WHAT_IS_TRAINED.search(" ".join(words_of(name)))}
    return kinds | dict.fromkeys(labels, Kind.BOOKKEEPING)
