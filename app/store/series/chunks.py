"""Writing series as chunks, and reading them back whole."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from sqlmodel import Session, col, delete, select

from ...analysis.curves.reduction import BLOCK, even_extremes
from ...domain.logs import Columns
from ...domain.series import Ints, Points, Series
from ..tables import Chunk, metadata
from . import codec

CHUNK_SIZE = 64 * BLOCK

ChunkRow = dict[str, Any]

_INSERT = metadata.tables["chunk"].insert()


def encode(curves: Columns, summaries: Columns) -> list[ChunkRow]:
    """Needs no session, so that compressing happens before the write lock is taken."""
    return [
        row | {"metric": name, "in_summary": in_summary}
        for in_summary, series in ((False, curves), (True, summaries))
        for name, points in series.items()
        for row in encode_from(0, points)
    ]


def replace(session: Session, track_id: int, rows: Sequence[ChunkRow]) -> None:
    session.exec(delete(Chunk).where(col(Chunk.track_id) == track_id))
    insert(session, track_id, rows)


def insert(session: Session, track_id: int, rows: Sequence[ChunkRow]) -> None:
    if rows:
        session.connection().execute(_INSERT, [row | {"track_id": track_id} for row in rows])


def read_all(session: Session, track_id: int, *, in_summary: bool) -> dict[str, Series]:
    rows = session.exec(
        select(Chunk.metric, Chunk.points, Chunk.positions)
        .where(Chunk.track_id == track_id, Chunk.in_summary == in_summary)
        .order_by(col(Chunk.metric), col(Chunk.rank))
    ).all()
    return {
        name: Series.join([decode(points, positions) for _, points, positions in chunks])
        for name, chunks in groupby(rows, key=lambda row: row[0])
    }


def read_one(session: Session, track_id: int, metric: str) -> list[Series]:
    """All its points, those of the summary too."""
    own = (Chunk.track_id == track_id, col(Chunk.in_summary).in_((False, True)), Chunk.metric == metric)
    return [decode(*row) for row in session.exec(select(Chunk.points, Chunk.positions).where(*own))]


def decode(packed_points: bytes, packed_positions: bytes) -> Series:
    points = codec.unpack_points(packed_points)
    return Series(points.steps, points.values, codec.unpack_integers(packed_positions))


def encode_from(rank: int, series: Series) -> list[ChunkRow]:
    """For points that follow `rank` others."""
    parts = ((rank + offset, series[offset : offset + CHUNK_SIZE]) for offset in range(0, len(series), CHUNK_SIZE))
    return [encode_chunk(first, part, even_extremes(part.values, BLOCK)) for first, part in parts]


def encode_chunk(rank: int, chunk: Series, outline: Ints) -> ChunkRow:
    """The outline must hold each block's extremes, and may hold more."""
    return {
        "rank": rank,
        "count": len(chunk),
        "first_step": int(chunk.steps[0]),
        "last_step": int(chunk.steps[-1]),
        "all_finite": bool(np.isfinite(chunk.values).all()),
        "outline": codec.pack_outline(outline + rank, Points(chunk.steps[outline], chunk.values[outline])),
        "points": codec.pack_points(chunk),
        "positions": codec.pack_integers(chunk.positions),
    }
