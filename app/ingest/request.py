"""What an upload asks for, and what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from ..domain.text import DEFAULT_PROJECT, Name, Notes, TagNames, Text, WebAddress
from ..store.runs import Fork
from ..store.tables import Run


class Labels(BaseModel):
    """The text fields of an upload. A blank field counts as absent."""

    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="Derived from the files if absent.")
    project: Name = DEFAULT_PROJECT
    tags: Annotated[TagNames, WithJsonSchema({"type": "string"})] = Field(
        default_factory=list, description="Comma-separated."
    )
    notes: Notes = ""
    source_url: WebAddress | None = Field(None, description="An http or https address.")
    origin: Text | None = Field(None, max_length=500, description="Stands for the output folder.")
    run: Text | None = Field(None, description="The id of the run to add to.")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if not isinstance(value, str) or value.strip()}


@dataclass(frozen=True)
class IncomingFile:
    name: str
    read: Callable[[], bytes]


class Outcome(StrEnum):
    """In rising order: a run that several files touch reports the last of these that applies."""

    UNCHANGED = "unchanged"
    EXTENDED = "extended"
    RESUMED = "resumed"
    CREATED = "created"


@dataclass(frozen=True)
class StoredRun:
    run: Run
    outcome: Outcome
    fork: Fork | None
    # The incoming file that its history came from.
    sent_as: str


@dataclass(frozen=True)
class SkippedFile:
    file: str
    reason: str


@dataclass(frozen=True)
class Receipt:
    runs: Sequence[StoredRun]
    skipped: Sequence[SkippedFile]
