"""What an open page polls to learn that it is out of date. The answer is in the database, so any worker can give it."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from ...domain.limits import MAX_COMPARED
from ...store.runs import revisions
from ..dependencies import Ctx
from ..replies import StrictJson

router = APIRouter(include_in_schema=False)


@router.get("/revision")
def get_revision(ctx: Ctx, run: Annotated[list[str], Query(default_factory=list, max_length=MAX_COMPARED)]) -> Response:
    with ctx.reading() as session:
        return StrictJson(revisions.of_runs(session, run) if run else revisions.of_history(session))
