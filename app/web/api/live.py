"""`POST /api/live`, which the Python client logs to."""

from functools import partial

from anyio import to_thread
from fastapi import APIRouter, Response
from pydantic import Field, ValidationError

from ...domain.errors import said_of
from ...domain.limits import Allowance
from ...domain.runs import Outcome
from ...formats.batches import Delivery
from ...formats.json_text import parse_request
from ...ingest.job_files import prepare_files
from ...ingest.live import Acknowledgement, receive
from ...runs.finder import HEARTBEAT_SECONDS
from ..dependencies import Context, Ctx
from ..errors import documented, invalid_fields
from ..replies import StrictJson
from .schemas import Reply

router = APIRouter(prefix="/api")

# The others wait here, where they hold none of the threads that pages need. SQLite takes one at a time anyway.
TAKEN_AT_ONCE = 4
_BEATS_UNTIL_LOST = 8


class LiveReply(Reply):
    id: str | None = Field(description="The run's. Null if the server needs the job's `start`.")
    url: str | None
    name: str | None
    outcome: Outcome | None
    received: int = Field(description="How many of the job's batches are stored. Send on from there.")
    heartbeat_seconds: float = Field(description="How often to call while there is nothing to send.")


@router.post(
    "/live",
    response_model=LiveReply,
    responses=documented(
        {
            404: "The start names no run.",
            409: "The start names an unrelated run.",
            410: "The job's run was deleted for good.",
        }
    ),
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": {"type": "object"}}}}},
)
async def log_live(ctx: Ctx) -> Response:
    """Stores a job's numbered batches of log entries. Sending one again changes nothing."""
    turns = ctx.request.app.state
    taken = await to_thread.run_sync(_take_unless_slow, ctx, await ctx.request.body(), limiter=turns.live_turns)
    if isinstance(delivery := taken, Delivery):
        files = await to_thread.run_sync(prepare_files, ctx.database, ctx.caller, delivery, limiter=turns.upload_turns)
        work = partial(receive, ctx.database, ctx.caller, delivery, files, ctx.settings.limits)
        taken = await to_thread.run_sync(work, limiter=turns.live_turns)
    assert isinstance(taken, Acknowledgement)
    run = taken.run
    return StrictJson(
        LiveReply(
            id=run.public_id if run else None,
            url=ctx.url(f"/runs/{run.public_id}") if run else None,
            name=run.name if run else None,
            outcome=taken.outcome,
            received=taken.received,
            heartbeat_seconds=min(ctx.settings.lost_after_seconds / _BEATS_UNTIL_LOST, HEARTBEAT_SECONDS),
        )
    )


def _take_unless_slow(ctx: Context, body: bytes) -> Acknowledgement | Delivery:
    """Files are hashed and samples aligned in an upload's turn, so that other jobs don't wait for that."""
    with said_of("The body"):
        document = parse_request(body, Allowance(ctx.settings.limits))
    try:
        delivery = Delivery.model_validate(document)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None
    if any(batch.files for batch in delivery.batches):
        return delivery
    return receive(ctx.database, ctx.caller, delivery, {}, ctx.settings.limits)
