"""A run's Files tab: its pictures and sounds by step, its other attachments, and the files that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from fastapi import APIRouter, Response

from ...store.files import attachments, originals
from ...store.tables import Attachment, Original
from ..dependencies import Ctx
from ..templates import render
from .tabs import TabPage, frame_of

router = APIRouter(prefix="/runs", include_in_schema=False)

_MOST_SERIES = 200
_MOST_ROWS = 500


@dataclass(frozen=True)
class FilesPage(TabPage):
    template = "files.html"
    # By name, each with a slider over its steps.
    series: Mapping[str, Sequence[Attachment]]
    others: Sequence[Attachment]
    left_out: int
    originals: Sequence[Original]


@router.get("/{run_id}/files")
def show_files(ctx: Ctx, run_id: str) -> Response:
    with ctx.reading_run(run_id) as (session, run):
        found = attachments.of_run(session, run)
        pictures = (one for one in found if (one.media_type or "").startswith("image/"))
        series = dict([(name, list(each)) for name, each in groupby(pictures, lambda one: one.name)][:_MOST_SERIES])
        shown = {one.id for each in series.values() for one in each}
        others = [one for one in found if one.id not in shown]
        left_out = max(len(others) - _MOST_ROWS, 0)
        page = FilesPage(frame_of(session, run), series, others[:_MOST_ROWS], left_out, originals.of_run(session, run))
        return render(ctx.request, page)
