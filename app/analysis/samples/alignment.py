"""Aligns references with predictions and counts the errors, exactly as jiwer does with its defaults."""

import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from ...domain.series import Ints

# A piece of a reference, and what stood in its place.
Pair = tuple[str, str]

_SPACES = re.compile(r"\s\s+")
_LOOP = re.compile(r"(.{1,60}?)\1{3,}", re.DOTALL)
_SHORTEST_LOOP, _END_TO_SEARCH = 12, 400
# A longer stretch of errors is a wrong word, and no mix-up of letters.
_LONGEST_CONFUSION, _LONGEST_SWAP = 3, 8


class Counts(NamedTuple):
    """Each has a number for each sample."""

    characters: Ints
    words: Ints
    substitutions: Ints
    deletions: Ints
    insertions: Ints
    word_substitutions: Ints
    word_deletions: Ints
    word_insertions: Ints
    # The errors that are left once case, punctuation, spacing and Unicode form are set aside.
    serious: Ints
    is_empty: Ints
    is_looping: Ints
    # A checksum of a wrong prediction, and 0 for a right one.
    answers: Ints

    @property
    def errors(self) -> Ints:
        return self.substitutions + self.deletions + self.insertions

    @property
    def word_errors(self) -> Ints:
        return self.word_substitutions + self.word_deletions + self.word_insertions


class _Plain(dict[int, int | None]):
    """For `str.translate`, which asks it once for each character that occurs."""

    def __missing__(self, code: int) -> int | None:
        self[code] = None if chr(code).isspace() or unicodedata.category(chr(code))[0] == "P" else code
        return self[code]


_PLAIN = _Plain()


def words_of(text: str) -> list[str]:
    """For jiwer, a single tab or line break does not part two words."""
    return text.split() if text.isprintable() else [word for word in _SPACES.sub(" ", text).strip().split(" ") if word]


def plain(text: str) -> str:
    return _folded(text).translate(_PLAIN)


def align(references: Sequence[str], predictions: Sequence[str]) -> tuple[Counts, dict[Pair, list[int]]]:
    """With each confusion, the sample of each time that it happened."""
    references, stretches = [text.strip() for text in references], defaultdict[Pair, list[int]](list)
    words = list(map(words_of, references))
    wrong, found = [], []
    for row, (reference, prediction) in enumerate(zip(references, map(str.strip, predictions), strict=True)):
        if reference != prediction:
            wrong.append(row)
            own: list[Pair] = []
            found.append(_errors_in(reference, words[row], prediction, own))
            for stretch in own:
                stretches[stretch].append(row)
    counts = np.zeros((len(Counts._fields), len(references)), np.int64)
    counts[0], counts[1] = list(map(len, references)), list(map(len, words))
    counts[2:, wrong] = np.array(found, np.int64).reshape(-1, len(counts) - 2).T
    confusions: dict[Pair, list[int]] = defaultdict(list)
    for stretch, rows in stretches.items():
        for pair in _confusions_in(*stretch):
            confusions[pair] += rows
    return Counts(*counts), confusions


def _errors_in(reference: str, words: list[str], prediction: str, stretches: list[Pair]) -> tuple[int, ...]:
    """All of `Counts` but the lengths."""
    substitutions, deletions = _find_stretches(reference, prediction, stretches)
    insertions = len(prediction) - len(reference) + deletions
    word_edits = [edit[0] for edit in Levenshtein.editops(words, words_of(prediction)).as_list()]
    return (
        *(substitutions, deletions, insertions),
        *(word_edits.count("replace"), word_edits.count("delete"), word_edits.count("insert")),
        min(_serious_errors(reference, prediction, stretches), substitutions + deletions + insertions),
        not prediction,
        insertions >= _SHORTEST_LOOP // 2 and _loops(reference, prediction),
        zlib.crc32(prediction.encode()) >> 1 | 1,
    )


def _find_stretches(reference: str, prediction: str, stretches: list[Pair]) -> tuple[int, int]:
    """Adds each stretch of errors between two matches. Returns the substitutions and the deletions."""
    substitutions = deletions = start = other_start = 0
    for tag, first, last, other_first, other_last in Levenshtein.opcodes(reference, prediction).as_list():
        if tag == "equal":
            if first or other_first:
                stretches.append((reference[start:first], prediction[other_start:other_first]))
            start, other_start = last, other_last
        elif tag == "replace":
            substitutions += last - first
        else:
            deletions += last - first
    if start < len(reference) or other_start < len(prediction):
        stretches.append((reference[start:], prediction[other_start:]))
    return substitutions, deletions


def _serious_errors(reference: str, prediction: str, stretches: list[Pair]) -> int:
    """Stretch by stretch, since the space that goes missing with a whole word is no mere matter of spacing."""
    if (folded := (_folded(reference), _folded(prediction))) != (reference, prediction):
        _find_stretches(*folded, stretches := [])
    if folded[0].translate(_PLAIN) == folded[1].translate(_PLAIN):
        return 0
    return sum(max(len(old), len(new)) for old, new in stretches if (old + new).translate(_PLAIN))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _confusions_in(reference: str, prediction: str) -> Iterator[Pair]:
    """Letter by letter where that is plain. Otherwise as a whole, as when `rn` is read as `m`."""
    longest = max(len(reference), len(prediction))
    if len(reference) == len(prediction) and longest <= _LONGEST_SWAP:
        yield from zip(reference, prediction, strict=True)
    elif longest <= _LONGEST_CONFUSION and reference and prediction:
        yield reference, prediction
    elif longest <= _LONGEST_CONFUSION:
        yield from ((letter, "") if reference else ("", letter) for letter in reference + prediction)


def _loops(reference: str, prediction: str) -> bool:
    repeats = _LOOP.finditer(f"{prediction[-_END_TO_SEARCH:]} ")
    return any(len(found[0]) >= _SHORTEST_LOOP and found[0].strip() not in reference for found in repeats)
