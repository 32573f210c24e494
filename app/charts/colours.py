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

    While there are colours enough, a run whose own is taken by an older one gets a free one. After that it gets dashes.
    """
    if len(numbers) > _COLOURS:
        older = {
            number: sum(other < number and (number - other) % _COLOURS == 0 for other in numbers) for number in numbers
        }
        return [(_colour(number), _DASHES[older[number] % len(_DASHES)]) for number in numbers]
    owners: dict[int, int] = {}
    for number in sorted(numbers):
        owners.setdefault(number % _COLOURS, number)
    for number in sorted(set(numbers) - set(owners.values())):
        owners[next(slot for slot in range(_COLOURS) if slot not in owners)] = number
    slots = {number: slot for slot, number in owners.items()}
    return [(_colour(slots[number]), "solid") for number in numbers]


def _colour(slot: int) -> str:
    return f"var(--line-{slot % _COLOURS})"
