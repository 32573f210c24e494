"""Writing series as chunks, and reading them back whole."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from sqlmodel import Session, col, delete, insert, select

from ..analysis.reducing import BLOCK, extremes
from ..domain.series import Series
from . import codec
from .tables import Chunk

CHUNK_SIZE = 64 * BLOCK

ChunkRow = dict[str, Any]


def encode(series: Mapping[str, Series], *, in_summary: bool) -> list[ChunkRow]:
    """Needs no session, so that compressing happens before the write lock is taken."""
    return [
        {"metric": name, "in_summary": in_summary} | _encode_chunk(points, rank)
        for name, points in series.items()
        for rank in range(0, len(points), CHUNK_SIZE)
    ]


def replace(session: Session, branch_id: int, rows: Sequence[ChunkRow]) -> None:
    session.exec(delete(Chunk).where(col(Chunk.branch_id) == branch_id))
    if rows:
        session.connection().execute(insert(Chunk), [row | {"branch_id": branch_id} for row in rows])


def drop_before(session: Session, branch_id: int, position: int) -> None:
    """Leaves only the points that were logged from `position` on."""
    rows = []
    for in_summary in (False, True):
        for name, series in read_all(session, branch_id, in_summary=in_summary).items():
            rows += encode({name: series[series.positions >= position]}, in_summary=in_summary)
    replace(session, branch_id, rows)


def read_all(session: Session, branch_id: int, *, in_summary: bool) -> dict[str, Series]:
    rows = session.exec(
        select(Chunk.metric, Chunk.points, Chunk.positions)
        .where(Chunk.branch_id == branch_id, Chunk.in_summary == in_summary)
        .order_by(col(Chunk.metric), col(Chunk.rank))
    ).all()
    return {
        name: Series.join([_decode(points, positions) for _, points, positions in chunks])
        for name, chunks in groupby(rows, key=lambda row: row[0])
    }


def _decode(packed_points: bytes, packed_positions: bytes) -> Series:
    points = codec.unpack_points(packed_points)
    return Series(points.steps, points.values, codec.unpack_integers(packed_positions))


def _encode_chunk(series: Series, rank: int) -> ChunkRow:
    chunk = series[rank : rank + CHUNK_SIZE]
    outline = extremes(chunk.values, np.arange(len(chunk)) // BLOCK)
    return {
        "rank": rank,
        "count": len(chunk),
        "first_step": int(chunk.steps[0]),
        "last_step": int(chunk.steps[-1]),
        "all_finite": bool(np.isfinite(chunk.values).all()),
        "outline": codec.pack_outline(outline + rank, chunk[outline]),
        "points": codec.pack_points(chunk),
        "positions": codec.pack_integers(chunk.positions),
    }
