"""What an upload asks for, and what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ..domain.text import DEFAULT_PROJECT, MAX_NAME_LENGTH, Text
from ..store.runs import Fork
from ..store.tables import Run

_MAX_TAGS = 100
_MAX_TAG_LENGTH = 100


class Labels(BaseModel):
    """The text fields of an upload. A blank field counts as absent."""

    model_config = ConfigDict(extra="forbid")

    name: Text | None = Field(None, max_length=MAX_NAME_LENGTH, description="Derived from the files if absent.")
    project: Text = Field(DEFAULT_PROJECT, max_length=MAX_NAME_LENGTH)
    tags: Text = Field("", description="Comma-separated.")
    notes: Text = Field("", max_length=100_000)
    source_url: Text | None = Field(None, max_length=2000, description="An http or https address.")
    origin: Text | None = Field(None, max_length=500, description="Stands for the output folder.")
    run: Text | None = Field(None, description="The id of the run to add to.")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if not isinstance(value, str) or value.strip()}

    @field_validator("tags")
    @classmethod
    def _check_tags(cls, tags: str) -> str:
        names = _split_tags(tags)
        if len(names) > _MAX_TAGS or any(len(name) > _MAX_TAG_LENGTH for name in names):
            raise ValueError(f"it takes at most {_MAX_TAGS} tags of up to {_MAX_TAG_LENGTH} characters")
        return tags

    @field_validator("source_url")
    @classmethod
    def _check_source_url(cls, address: str) -> str:
        if not address.lower().startswith(("http://", "https://")) or not urlsplit(address).hostname:
            raise ValueError("it must be an address that starts with http:// or https://")
        return address

    @property
    def tag_names(self) -> set[str]:
        return _split_tags(self.tags)


def _split_tags(tags: str) -> set[str]:
    return {tag.strip() for tag in tags.split(",")} - {""}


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


@dataclass(frozen=True)
class SkippedFile:
    file: str
    reason: str


@dataclass(frozen=True)
class Receipt:
    runs: Sequence[StoredRun]
    skipped: Sequence[SkippedFile]
