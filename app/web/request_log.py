"""Keeps secrets, and the chatter of live jobs and pages, out of uvicorn's request log."""

import logging
import re

# Any stretch as long as a secret, so that a mistyped link is covered too.
_SECRET = re.compile(r"[\w-]{24,}")
_TARGET = 2
_CHATTER = ("/revision", "/api/live")


def hide_secrets() -> None:
    logging.getLogger("uvicorn.access").addFilter(_redact)


def _redact(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple) and len(record.args) > _TARGET:
        path = _SECRET.sub("***", str(record.args[_TARGET]).partition("?")[0])
        record.args = (*record.args[:_TARGET], path, *record.args[_TARGET + 1 :])
        return not (path.endswith(_CHATTER) and record.args[-1] == 200)
    return True
