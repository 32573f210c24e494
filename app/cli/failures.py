"""Ends a command with one line, rather than a traceback, when the cause lies outside the program."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ..domain.errors import TrainboardError


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        _fail(f"TRAINBOARD_{str(problem['loc'][0]).upper()} is not valid: {problem['msg']}")
    except DBAPIError as error:
        _fail(f"{what_failed}: {error.orig}")
    except (OSError, TrainboardError) as error:
        _fail(f"{what_failed}: {error}")


def _fail(message: str) -> None:
    typer.echo(message, err=True)
    raise typer.Exit(1)
