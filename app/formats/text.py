"""From a file's bytes to the JSON document in it, whatever a person wrapped around it.

Like all errors of this package, the messages are predicates that `readers` puts the file's name before.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ..domain.errors import BadInputError, LimitError, UnknownFormatError

ACCEPTED = (
    "send a trainer_state.json, a log as JSON lines, CSV or TensorBoard events, a checkpoint manifest, "
    "or the whole output folder as a zip or tar"
)

_DOCUMENT_START = re.compile(r"""\[\s*[\[{]|\{\s*["'“}]|\{\s*\Z|\{(?=[ \t]*\|)""")
_HTML_PAGE = re.compile(r"\s*(<!--.{0,500}?-->\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE | re.DOTALL)
_OPENS_LIKE_A_LOG = re.compile(r'\s*\{\s*"(best_\w+|consumed_samples|global_step|log_history|checkpoints)"')
_TRAILING = re.compile(r"trailing characters at line (\d+) column \d+")
# A browser's copy indents with no-break spaces.
_WEB_INDENT = re.compile("^[ \t]*\xa0[ \t\xa0]*", re.MULTILINE)


class Lines(list[Any]):
    """The documents of a file that has one on each line."""


def parse_json(text: str, max_nesting: int) -> Any:
    text = _unwrap(text)
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        problem = str(error)
    if trailing := _TRAILING.fullmatch(problem):
        *lines, rest = text.split("\n", int(trailing[1]) - 1)
        # A remark below the document, with a bracket in it.
        if lines and '":' not in rest:
            with suppress(ValueError):
                return from_json("\n".join(lines), cache_strings="keys")
        if len(list(filter(str.strip, lines))) == 1:
            return _parse_lines(text, max_nesting)
    raise _explain(problem, text, max_nesting)


def _parse_lines(text: str, max_nesting: int) -> Lines:
    """A half-written line is left for next time. If a crash cut it, the next session's first line follows on it."""
    documents = Lines()
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if not (line := line.strip().lstrip("\0\ufeff")):
            continue
        try:
            documents.append(from_json(line, cache_strings="keys"))
        except ValueError as error:
            if str(error).startswith("recursion limit"):
                raise _too_deep(max_nesting) from None
            if (whole := _after_a_crash(line, documents)) is not None:
                documents.append(whole)
            elif not (line.startswith("{") and (str(error).startswith("EOF") or number == len(lines))):
                kind = BadInputError if _is_a_log(documents) else UnknownFormatError
                raise kind(f"is not valid JSON in line {number}; mend or delete that line") from None
    return documents


def _after_a_crash(line: str, earlier: Lines) -> Any:
    opening = next(iter(earlier[0]), None) if earlier and isinstance(earlier[0], dict) else None
    start = line.rfind("{" + json.dumps(opening))
    with suppress(ValueError):
        return from_json(line[start:]) if start > 0 else None
    return None


def _is_a_log(documents: Lines) -> bool:
    return bool(documents) and isinstance(documents[0], dict) and any("step" in key for key in documents[0])


def check_nesting(values: Iterable[Any], level: int, max_nesting: int) -> None:
    """`values` are the members of containers at `level`; the document itself is level 1."""
    while containers := [value for value in values if isinstance(value, dict | list)]:
        level += 1
        if level > max_nesting:
            raise _too_deep(max_nesting)
        values = (item for found in containers for item in (found.values() if isinstance(found, dict) else found))


def decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UnknownFormatError(
            f"is not UTF-8 or UTF-16 text (see byte {error.start + 1}); save it as UTF-8, or {ACCEPTED}"
        ) from None


def _unwrap(text: str) -> str:
    """Drops a title, a Markdown fence or a web viewer's table. Line numbers stay true, for error messages."""
    if not text or text.isspace():
        raise UnknownFormatError("is empty; if training is still writing it, wait a moment and send it again")
    if text.startswith("version https://git-lfs"):
        raise UnknownFormatError("is a Git LFS pointer, not the file itself; run `git lfs pull` and send it again")
    if _HTML_PAGE.match(text):
        raise UnknownFormatError("is a saved HTML page; download the raw file instead and send that")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if "\xa0" in text:
        text = _WEB_INDENT.sub("", text)
    opening = _DOCUMENT_START.search(text)
    if opening is None:
        raise UnknownFormatError(f"holds no training data; {ACCEPTED}")
    start = opening.start()
    line_start = text.rfind("\n", 0, start) + 1
    if text.startswith("|", line_start):
        body = _table_column(text[line_start:], cells_before=text.count("|", line_start, start))
    else:
        body = text[start:]
    end = body.rfind("]" if body.lstrip().startswith("[") else "}") + 1
    # What follows the last bracket may be a fence or a remark. Left alone, a clean file is never copied.
    if end and not body[end:].isspace():
        body = body[:end]
    return "\n" * text.count("\n", 0, start) + body


def _table_column(table: str, cells_before: int) -> str:
    rows = table.split("\n")
    cells_after = rows[0].count("|") - cells_before
    cells = (row.split("|", cells_before)[-1].rsplit("|", cells_after)[0] for row in rows)
    return "\n".join("" if "---" in cell and not cell.strip(" :-") else cell for cell in cells)


def _explain(problem: str, text: str, max_nesting: int) -> BadInputError | LimitError:
    if problem.startswith("recursion limit"):
        return _too_deep(max_nesting)
    if problem.startswith("trailing characters"):
        return UnknownFormatError(f"holds more than one JSON document ({problem}); {ACCEPTED}, one per file")
    kind = BadInputError if _OPENS_LIKE_A_LOG.match(text) else UnknownFormatError
    if problem.startswith("EOF"):
        return kind("is cut short, as a half-written or half-copied file is; send it again once it is complete")
    return kind(f"is not valid JSON ({problem}); mend that place, or {ACCEPTED} as it was written")


def _too_deep(max_nesting: int) -> LimitError:
    return LimitError(f"is nested deeper than the limit of {max_nesting} levels (TRAINBOARD_MAX_NESTING)")
