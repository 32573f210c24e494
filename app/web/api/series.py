"""The points of one curve."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import Field

from ...analysis.reducing import reduce
from ...analysis.smoothing import smooth
from ...domain.errors import BadInputError, NotFoundError
from ...domain.limits import MAX_STEP
from ...domain.series import Points
from ...domain.text import Verbatim
from ...store import branches
from ...store.curves import WHOLE, read_curve
from ..dependencies import Ctx
from ..errors import NOT_FOUND
from ..replies import StrictJson
from .schemas import Parameters, SeriesReply

router = APIRouter(prefix="/api/runs")


class TailParameters(Parameters):
    tail: int = Field(branches.CURRENT, ge=0, lt=2**31, description="Read this abandoned tail instead of the curve.")


class SeriesParameters(TailParameters):
    metric: Verbatim
    start: int = Field(0, description="The first step, included.")
    end: int = Field(MAX_STEP, description="The last step, included.")
    points: int | None = Field(
        None,
        ge=1,
        description="At most this many points, each truly logged: the first, the last, and each bin's lowest, "
        "highest and first non-finite value.",
    )
    smoothing: float | None = Field(
        None, ge=0, le=1, description="The weight of a debiased moving average over the whole series, before reducing."
    )


@router.get("/{run_id}/series", response_model=SeriesReply, responses=NOT_FOUND)
def get_series(ctx: Ctx, run_id: str, query: Annotated[SeriesParameters, Query()]) -> Response:
    """In order of step, then of logging. A repeated step keeps all its values."""
    if query.start > query.end:
        raise BadInputError(f"The range starts at {query.start}, after its end at {query.end}; swap the two.")
    steps = (query.start, query.end) if query.smoothing is None else WHOLE
    with ctx.reading_run(run_id) as (session, run):
        branch = branches.get(session, run, query.tail)
        excerpt = read_curve(session, branch.id, query.metric, steps, query.points if query.smoothing is None else None)
    if excerpt is None:
        where = "its `summary` has that value" if query.metric in run.summary else "its `metrics` lists those it has"
        raise NotFoundError(f"Run {run_id} has no curve named {query.metric!r}; {where}.")
    points, count, more = excerpt.points, excerpt.count, {}
    if query.smoothing is not None:
        indices = np.flatnonzero((points.steps >= max(query.start, 0)) & (points.steps <= min(query.end, MAX_STEP)))
        count = len(indices)
        # With indices for steps, reducing tells which points it kept.
        kept = reduce(Points(indices, points.values[indices]), query.points or count).steps
        points, more = points[kept], {"smoothed": smooth(points.values, query.smoothing)[kept].tolist()}
    # Not through the model, which would check a million values again.
    columns = {"steps": points.steps.tolist(), "values": points.values.tolist()}
    return StrictJson({"run": run_id, "metric": query.metric, "count": count} | columns | more)
