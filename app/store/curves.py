"""Reading a range of one curve, opening as few chunks as the answer allows."""

from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import bindparam, select
from sqlmodel import Session, col

from ..analysis.reducing import BLOCK, bin_width, reduce_ranked
from ..domain.limits import MAX_STEP
from ..domain.series import NO_POINTS, Excerpt, Ints, Points
from . import codec
from .tables import Chunk

# Built once: making a statement costs more than running these.
_OF_CURVE = (
    col(Chunk.branch_id) == bindparam("branch_id"),
    col(Chunk.in_summary) == False,  # noqa: E712
    col(Chunk.metric) == bindparam("metric"),
)
_HEADS = (
    select(
        *map(col, (Chunk.rank, Chunk.count, Chunk.first_step, Chunk.last_step, Chunk.all_finite, Chunk.outline)),
    )
    .where(*_OF_CURVE)
    .order_by(col(Chunk.rank))
)
_POINTS = (
    select(col(Chunk.rank), col(Chunk.points))
    .where(*_OF_CURVE, col(Chunk.rank).between(bindparam("first"), bindparam("last")))
    .order_by(col(Chunk.rank))
)


class _Head(NamedTuple):
    rank: int
    size: int
    first_step: int
    last_step: int
    all_finite: bool
    outline: bytes


_Ranked = tuple[Ints, Points]


def read_curve(
    session: Session, branch_id: int, metric: str, *, start: int = 0, end: int = MAX_STEP, budget: int | None = None
) -> Excerpt | None:
    """Steps `start` to `end`, both included, in at most `budget` points. None if the branch has no such curve."""
    curve: dict[str, Any] = {"branch_id": branch_id, "metric": metric}
    heads = [_Head._make(row) for row in session.connection().execute(_HEADS, curve)]
    if not heads:
        return None

    def open_chunks(chunks: list[_Head]) -> list[_Ranked]:
        if not chunks:
            return []
        rows = session.connection().execute(_POINTS, curve | {"first": chunks[0].rank, "last": chunks[-1].rank})
        return [_within(rank, codec.unpack_points(blob), start, end) for rank, blob in rows]

    heads = [head for head in heads if head.last_step >= start and head.first_step <= end]
    # Only the first and the last chunk can be cut by the range.
    before = open_chunks([head for head in heads[:1] if head.first_step < start])
    after = open_chunks([head for head in heads[len(before) :][-1:] if head.last_step > end])
    whole = heads[len(before) : len(heads) - len(after)]
    count = sum(head.size for head in whole) + sum(len(points) for _, points in before + after)
    if count == 0:
        return Excerpt(NO_POINTS, 0)
    if budget is None or count <= budget:
        return Excerpt(Points.join([points for _, points in before + open_chunks(whole) + after]), count)

    width = bin_width(count, budget, all_finite=all(head.all_finite for head in heads))
    if width % BLOCK == 0:
        middle = [codec.unpack_outline(b"".join(head.outline for head in whole))]
    else:
        middle = open_chunks(whole)
    ranks, parts = zip(*before, *middle, *after, strict=True)
    return Excerpt(reduce_ranked(Points.join(parts), np.concatenate(ranks), width, budget), count)


def _within(rank: int, points: Points, start: int, end: int) -> _Ranked:
    low, high = np.searchsorted(points.steps, start), np.searchsorted(points.steps, end, side="right")
    return np.arange(rank + low, rank + high), points[low:high]
