"""Ends a command with one line, rather than a traceback, when the cause lies outside the program."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from ..domain.errors import TrainboardError, UnavailableError


@contextmanager
def explained(what_failed: str = "") -> Iterator[None]:
    from pydantic import ValidationError

    prefix = f"{what_failed}: " if what_failed else ""
    # The line below gives the cause, which the store would log as well.
    logging.getLogger("trainboard").addHandler(logging.NullHandler())
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        _fail(f"TRAINBOARD_{str(problem['loc'][0]).upper()} is not valid: {problem['msg']}")
    except UnavailableError as error:
        _fail(f"Can't use the database: {error.__cause__ or error}")
    except (OSError, TrainboardError) as error:
        _fail(f"{prefix}{error}")


def _fail(message: str) -> NoReturn:
    typer.echo(" ".join(message.split()), err=True)
    raise typer.Exit(1)
