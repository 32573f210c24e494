"""The points of one curve."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, Field

from ...domain.errors import BadInputError, NotFoundError
from ...domain.limits import MAX_STEP
from ...domain.text import without_nul
from ...store import branches
from ...store.curves import read_curve
from ..dependencies import Ctx
from ..errors import NOT_FOUND
from ..replies import StrictJson
from .schemas import Parameters, SeriesReply

router = APIRouter(prefix="/api/runs")

MetricName = Annotated[str, AfterValidator(without_nul)]


class TailParameters(Parameters):
    tail: int = Field(branches.CURRENT, ge=0, lt=2**31, description="Read this abandoned tail instead of the curve.")


class SeriesParameters(TailParameters):
    metric: MetricName
    start: int = Field(0, description="The first step, included.")
    end: int = Field(MAX_STEP, description="The last step, included.")
    points: int | None = Field(
        None,
        ge=1,
        description="At most this many points, each truly logged: the first, the last, and each bin's lowest, "
        "highest and first non-finite value.",
    )


@router.get("/{run_id}/series", response_model=SeriesReply, responses=NOT_FOUND)
def get_series(ctx: Ctx, run_id: str, query: Annotated[SeriesParameters, Query()]) -> Response:
    """In order of step, then of logging. A repeated step keeps all its values."""
    if query.start > query.end:
        raise BadInputError(f"The range starts at {query.start}, after its end at {query.end}; swap the two.")
    with ctx.reading_run(run_id) as (session, run):
        branch = branches.get(session, run, query.tail)
        excerpt = read_curve(session, branch.id, query.metric, start=query.start, end=query.end, budget=query.points)
    if excerpt is None:
        where = "its `summary` has that value" if query.metric in run.summary else "its `metrics` lists those it has"
        raise NotFoundError(f"Run {run_id} has no curve named {query.metric!r}; {where}.")
    # Not through the model, which would check a million values again.
    return StrictJson(
        {
            "run": run_id,
            "metric": query.metric,
            "count": excerpt.count,
            "steps": excerpt.points.steps.tolist(),
            "values": excerpt.points.values.tolist(),
        }
    )
