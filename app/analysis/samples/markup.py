"""A reference and its prediction in pieces, for showing where they differ."""

from enum import StrEnum
from typing import NamedTuple

import regex
from rapidfuzz.distance import Levenshtein

from .alignment import words_of


class Unit(StrEnum):
    CHARACTER = "character"
    WORD = "word"


class Piece(NamedTuple):
    text: str
    # `equal`, `replace`, `delete` or `insert`.
    kind: str


def pieces_of(reference: str, prediction: str, unit: Unit) -> tuple[list[Piece], list[Piece]]:
    """A letter stays together with its accents, and an emoji stays whole, though errors are counted in code points."""
    old, new = (
        words_of(text) if unit is Unit.WORD else regex.findall(r"\X", text.strip()) for text in (reference, prediction)
    )
    joint = " " if unit is Unit.WORD else ""
    sides: tuple[list[Piece], list[Piece]] = [], []
    for kind, first, last, other_first, other_last in Levenshtein.opcodes(old, new).as_list():
        for side, units in zip(sides, (old[first:last], new[other_first:other_last]), strict=True):
            side += [Piece(joint, "equal")] * bool(joint and side and units) + [Piece(joint.join(units), kind)] * bool(
                units
            )
    return sides
