"""Taking a run away: its points as CSV, and the files it came from."""

import csv
import io
import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from ...analysis.table import rows_by_step
from ...charts.numbers import format_number
from ...domain.series import Points
from ...store import branches, chunks, originals
from ..dependencies import Ctx, RowNumber
from ..errors import NOT_FOUND
from ..replies import attachment
from .series import TailParameters

router = APIRouter(prefix="/api/runs", responses=NOT_FOUND)

_CELLS_PER_WRITE = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class Csv(StreamingResponse):
    media_type = "text/csv"


class Download(Response):
    media_type = "application/octet-stream"


@router.get("/{run_id}/export.csv", response_class=Csv)
def export_csv(ctx: Ctx, run_id: str, query: Annotated[TailParameters, Query()]) -> Response:
    """Every point, exact: a `step` column and one column per metric. A repeated step takes further rows."""
    with ctx.reading_run(run_id) as (session, run):
        curves = chunks.read_all(session, branches.get(session, run, query.tail).id, in_summary=False)
    suffix = f"-tail-{query.tail}" if query.tail else ""
    return Csv(_csv_text(curves), headers=attachment(f"{run.name}{suffix}.csv"))


@router.get("/{run_id}/files/{file_id}", response_class=Download)
def download_file(ctx: Ctx, run_id: str, file_id: RowNumber) -> Response:
    """An uploaded file, byte for byte."""
    with ctx.reading_run(run_id) as (session, run):
        name, data = originals.content(session, run, file_id)
    return Download(data, headers=attachment(name.rpartition("/")[2]))


def _csv_text(curves: Mapping[str, Points]) -> Iterator[str]:
    names = sorted(curves)
    header = io.StringIO()
    csv.writer(header).writerow(["step", *map(_as_text, names)])
    yield header.getvalue()
    # Numbers need no quoting.
    rows = rows_by_step([curves[name] for name in names], _cell, empty="")
    lines = (f"{step},{','.join(cells)}\r\n" for step, cells in rows)
    while text := "".join(islice(lines, 1 + _CELLS_PER_WRITE // (len(names) + 1))):
        yield text


def _cell(value: float) -> str:
    return repr(value) if math.isfinite(value) else format_number(value)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip(" ").startswith(_FORMULA_STARTS) else name
