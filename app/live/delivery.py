"""What a job sends, and reading it before the write lock is taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from ..domain.config import flatten_config
from ..domain.errors import said_of
from ..domain.history import History, TrainerState
from ..domain.limits import MAX_STEP, Limits
from ..domain.text import Text
from ..formats import trainer_state
from ..formats.entries import read_entries
from ..formats.secrets import drop_secrets
from ..formats.text import check_nesting
from ..ingest.request import Labels

HEARTBEAT_SECONDS = 4

Step = Annotated[int, Field(ge=0, le=MAX_STEP)]
Ending = Literal["ended", "failed"]


class _Model(BaseModel):
    """A spool can be from a newer client than the server, so unknown keys are passed over."""

    model_config = ConfigDict(extra="ignore")


class Start(_Model):
    started_at: AwareDatetime
    labels: Labels
    place: Text = Field(max_length=100, description="Stands for the output folder, from whichever node.")
    folder: Text | None = Field(None, max_length=1000, description="Its last two names, to call the run by.")
    is_trainer: bool = Field(False, description="Whether the entries are those of a Trainer's `log_history`.")
    config: dict[str, Any] = {}
    max_steps: Step | None = None
    history: list[Any] = Field([], description="The entries that a resumed Trainer restored.")
    resume_step: Step | None = Field(None, description="The step of the checkpoint that the job resumes from.")


class Batch(_Model):
    entries: list[Any] = Field([], description="Objects of values, each with a `step`.")
    step: Step | None = None
    seconds: float | None = Field(None, ge=0, lt=1e12, description="Since the job's start.")
    state: dict[str, Any] | None = Field(None, description="A trainer state without its history.")
    saved_steps: list[Step] | None = Field(None, max_length=10_000, description="The checkpoints that exist.")
    ending: Ending | None = None


class Delivery(_Model):
    job: str = Field(pattern="^[0-9a-f]{32}$", description="Random, and new for each start of a job.")
    start: Start | None = Field(None, description="Needed until the server has answered with a run.")
    first: int = Field(0, ge=0, le=MAX_STEP, description="The number of the first batch, counted from 0.")
    batches: list[Batch] = []
    is_alive: bool | None = Field(True, description="False once all that a dead job left is sent, and null until then.")


@dataclass(frozen=True, eq=False)
class Reading:
    """Batches as one."""

    history: History
    state: TrainerState | None


def read_batches(batches: Sequence[Batch], limits: Limits) -> Reading:
    document = next((batch.state for batch in reversed(batches) if batch.state is not None), None)
    history = read_history(list(chain.from_iterable(batch.entries for batch in batches)), limits)
    with said_of("The job's state"):
        check_nesting((document or {}).values(), 1, limits.nesting)
        drop_secrets(document)
        return Reading(
            history, None if document is None else trainer_state.read(document | {"log_history": []}, limits)
        )


def read_history(entries: list[Any], limits: Limits) -> History:
    with said_of("The job's log"):
        return read_entries(entries, limits)


def config_of(start: Start, limits: Limits) -> dict[str, Any]:
    with said_of("The job's config"):
        check_nesting(start.config.values(), 1, limits.nesting)
    drop_secrets(start.config)
    return flatten_config(start.config)
