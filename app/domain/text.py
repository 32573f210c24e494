"""Text that people type, as every database can store it."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

MAX_NAME_LENGTH = 200
DEFAULT_PROJECT = "default"


def without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it must not hold a NUL character")
    return text


Text = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(without_nul)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(without_nul)
]
