"""Which colour a line gets. The style sheet defines the variables."""

from collections.abc import Sequence

from ..domain.meaning.roles import is_evaluation

_COLOURS = 10
_DASHES = ("solid", "dash", "dot", "dashdot")
ABANDONED = "var(--line-abandoned)"


def colour_in_run(metric: str, on_chart: Sequence[str]) -> str:
    """Training has the first colour, and evaluations those after it."""
    return _colour(1 + [name for name in on_chart if is_evaluation(name)].index(metric) if is_evaluation(metric) else 0)


def looks_for(numbers: Sequence[int]) -> list[tuple[str, str]]:
    """A colour and a dash for each run, by its number in the history, so the colour stays across comparisons.

    A run whose own is taken by an older one gets a free one. Once all are taken, they come again with dashes.
    """
    rounds = -(-len(numbers) // _COLOURS)
    owners: list[list[int]] = [[] for _ in range(_COLOURS)]
    displaced: list[int] = []
    for number in sorted(numbers):
        own = owners[number % _COLOURS]
        (own if len(own) < rounds else displaced).append(number)
    for number in displaced:
        min(owners, key=len).append(number)
    looks = {
        number: (_colour(slot), _DASHES[turn % len(_DASHES)])
        for slot, each in enumerate(owners)
        for turn, number in enumerate(each)
    }
    return [looks[number] for number in numbers]


def _colour(slot: int) -> str:
    return f"var(--line-{slot % _COLOURS})"
