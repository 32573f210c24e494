"""Keeps passwords and tokens out of everything that is stored."""

import re
from typing import Any

_SECRET_NAME = re.compile(
    r"(^|[_.\s-]|hf|hub|auth)(token|secret|secret[_-]\w+|password|passwd|pwd|credentials?|authorization|webhook([_-]url)?"
    r"|(api|access|secret|private|auth|license|wandb|comet|neptune|openai|anthropic)[_-]?keys?([_-]id)?)$|^tokens$",
    re.IGNORECASE,
)
# A tokenizer's, which are no secrets.
_SPECIAL_TOKEN = re.compile(r"(bos|eos|pad|unk|sep|cls|mask|start|end|stop|image|video|audio|blank|delimiter)_token$")
_MARKUP = re.compile(r"<.*>|\[.*\]")
# Under any name that ends in `key`, which is also what column names go by.
_KEY_MATERIAL = re.compile(r"(?=.*\d)[\w+/=.-]{16,500}")
# Tokens that show by their form, addresses with a password in them, and command lines.
_SECRET_VALUE = re.compile(
    r"\bhf_[A-Za-z0-9]{30}|\bsk-[\w-]{20}|\bgh[pos]_\w{30}|://[^/\s:@]{0,200}:[^/\s@]{1,200}@"
    r"|(?i:(token|key|secret|password)=|--[\w-]{0,30}(token|key|secret|password) )[\w+/.-]{8}"
)
# `hub_token=...` and the like, in text that has no structure to go by.
_MENTION = re.compile(
    rb"(hub|auth|access|api|hf)_(token|key)|secret|password|webhook|hf_[A-Za-z0-9]{30}", re.IGNORECASE
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


def drop_secrets(value: Any) -> bool:
    """Removes them from a JSON value, at any depth. Returns whether there were any."""
    if isinstance(value, dict):
        doomed = [key for key, item in value.items() if _is_secret(key, item)]
        for key in doomed:
            del value[key]
        return bool(sum(map(drop_secrets, value.values()))) or bool(doomed)
    if isinstance(value, list):
        length = len(value)
        value[:] = [item for item in value if not _is_secret("", item)]
        return bool(sum(drop_secrets(item) for item in value if isinstance(item, dict | list))) or len(value) < length
    return False


def may_hold_a_secret(data: bytes) -> bool:
    return _MENTION.search(data) is not None


def _is_secret(name: str, value: Any) -> bool:
    if not value or not isinstance(value, str | dict | list):
        return False
    name = _WORD_START.sub("_", name).lower()
    if isinstance(value, str) and (
        _SECRET_VALUE.search(value) or (name.endswith("key") and _KEY_MATERIAL.fullmatch(value))
    ):
        return True
    # The Trainer writes `<HUB_TOKEN>` in place of the real one.
    is_markup = isinstance(value, str) and name.endswith("token") and _MARKUP.fullmatch(value)
    return bool(_SECRET_NAME.search(name)) and not (_SPECIAL_TOKEN.search(name) or is_markup)
