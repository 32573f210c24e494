"""`trainboard mark`."""

from typing import Annotated

import typer

from ..domain.errors import BadInputError
from ..domain.wording import format_number
from .failures import explained
from .remote import RunId, Url
from .terminal import AsJson, print_json, say


def mark(
    run: RunId,
    step: Annotated[int, typer.Option(min=0, help="The checkpoint's.")],
    alias: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Such as released. If in use, it moves here.")
    ] = None,
    score: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="With no value, it is removed.")] = None,
    path: Annotated[str | None, typer.Option(help="Where its weights are now.")] = None,
    remove_alias: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Take an alias away.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Give a checkpoint later scores and aliases. The run's status and curves stay as they are."""
    from ..client.history import Client

    with explained(), Client(url) as client:
        scores = dict(map(_score, score or ()))
        marked = client.mark(
            run, step, aliases=alias or (), scores=scores, path=path, remove_aliases=remove_alias or ()
        )
    if as_json:
        print_json(marked)
        return
    told = [*marked.aliases, *(f"{name} {format_number(value)}" for name, value in marked.scores.items())]
    say(f"Step {step:,}: {', '.join(told) or 'no aliases or scores'}" + (f", at {marked.path}" if marked.path else ""))


def _score(text: str) -> tuple[str, float | None]:
    name, sign, value = text.rpartition("=")
    try:
        if sign and name.strip():
            return name.strip(), float(value) if value.strip() else None
    except ValueError:
        pass
    raise BadInputError(f"Write the score {text!r} as a name and a number, such as test_cer=0.065.")
