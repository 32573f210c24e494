"""What a setting is for, by its name. Only a choice can define a group of runs or explain a result."""

import re
from enum import IntEnum
from functools import lru_cache

from ...domain.meaning.words import words_of


class Kind(IntEnum):
    """In the order in which differences are worth reading."""

    CHOICE = 0
    # It follows from a choice, as the number of steps does from the batch size. It stands in where that is not known.
    CONSEQUENCE = 1
    SEED = 2
    BOOKKEEPING = 3


_SEED = re.compile(r"\b(seeds?|random state|rng|repeat|repetition|replicate|fold)$|^seed\b")
_PLACE = r"(dir|directory|folder|path|file|root|prefix|name|id|url|uri)"
_BOOKKEEPING = re.compile(
    "|".join(
        (
            rf"\b(out|outputs?|save|saving|work|working|ckpt|checkpoints?|results?|cache|tmp|root|export) {_PLACE}$",
            rf"\b(run|exp|experiment|job|trial|sweep|project|group) ({_PLACE}|number|index|tags?)$",
            r"\b(out|save|work|log|run|exp)(dir|name)$",
            r"^(name|id|out|output|experiment|project|group|tags?|notes?|comment|description|date|time|timestamp)$",
            r"^(host|hostname|pid|port|rank|version|verbose|debug|device|gpu|gpu id|resume|config|config file)$",
            r"\b(logging|logger|loggers|wandb|mlflow|tensorboard|comet|neptune|trackio|swanlab|slurm|hub|tqdm)\b",
            r"\b(log|print|save|eval|evaluation|val|valid|validation|checkpoint|ckpt) "
            r"(steps?|every|interval|freq|frequency|period|strategy|delay|level|check interval|on|only|total limit)\b",
            r"\b(report to|resume from|fingerprint|local rank|master (addr|port)|dist url|overwrite|progress bar)\b",
            r"\b(num workers|pin memory|prefetch factor|persistent workers|save safetensors|eval batch size)$",
            r"\b(transformers|peft) version$|\b(start|created|end) (time|at)$|^workers$|\bcheck val every\b",
        )
    )
)
# Where the weights came from is no bookkeeping, however the path is called.
_STARTING_POINT = re.compile(r"\b(pretrained|init|initial|base|teacher)\b")
_CONSEQUENCE = re.compile(r"^(max steps|model (trainable )?parameters)$")


@lru_cache(maxsize=8192)
def kind_of(name: str) -> Kind:
    words = " ".join(words_of(name))
    if _SEED.search(words):
        return Kind.SEED
    if _BOOKKEEPING.search(words) and not _STARTING_POINT.search(words):
        return Kind.BOOKKEEPING
    return Kind.CONSEQUENCE if _CONSEQUENCE.search(words) else Kind.CHOICE
