"""What a resumed job's settings say about whether it is the same training."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...domain.sources import Source
from ..comparing.differences import differing_settings
from ..facts import given_settings

_ABOUT_RESUMING = re.compile(r"resume|restore|job_?id|start_(step|epoch)", re.IGNORECASE)
_NAMES_A_CHECKPOINT = re.compile(r"checkpoint|ckpt", re.IGNORECASE)
_NAMES_A_MODEL = re.compile(r"model|base|pretrain|init|teacher", re.IGNORECASE)
_IS_A_SAVE = re.compile(r"(checkpoint|ckpt|step|epoch|iter)\D?\d|\.(ckpt|pth?)$", re.IGNORECASE)
_SAYS_WHAT_IS_TRAINED = re.compile(
    r"model|checkpoint|ckpt|arch|backbone|coder|net(work)?$|pretrain|data|corpus|task|lang", re.IGNORECASE
)
# No checkpoint fits a model of another shape, and a repeat is told apart by its number alone.
_NEVER_CHANGES = re.compile(
    r"(^|[._])(seed|fold|layers?|heads?|depth|width|dim|embd|d_model|(hidden|vocab)_size|lora_r(ank)?)$", re.IGNORECASE
)


def changed_settings(job: Source, known: Sequence[Source]) -> dict[str, Any]:
    """The job's values that differ from the last job's, other than by saying where to resume from."""
    old = given_settings([one for one in known if one.is_job])
    new = {name: job.settings.get(name) for name in differing_settings([job.settings, old])}
    return {name: value for name, value in new.items() if not _is_about_resuming(name, old.get(name), value, job)}


def trains_something_else(changed: Mapping[str, Any]) -> bool:
    """Whether the changes name another model, data set, shape or seed. A number such as a dropout can change midway."""
    return any(
        _NEVER_CHANGES.search(name) or (isinstance(value, str | list) and _SAYS_WHAT_IS_TRAINED.search(name))
        for name, value in changed.items()
    )


def _is_about_resuming(name: str, old: Any, new: Any, job: Source) -> bool:
    names_the_step = isinstance(new, str) and re.search(rf"(checkpoint|ckpt|step)\W?0*{job.resume_step}\b", new)
    if names_the_step or _ABOUT_RESUMING.search(name):
        return True
    is_renumbered = re.sub(r"\d+", "", str(old)) == re.sub(r"\d+", "", str(new))
    is_a_later_save = old in (None, "", False) or (is_renumbered and bool(_IS_A_SAVE.search(str(new))))
    return is_a_later_save and bool(_NAMES_A_CHECKPOINT.search(name)) and not _NAMES_A_MODEL.search(name)
