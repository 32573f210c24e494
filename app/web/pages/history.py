"""The history page: the runs, filtered and sorted."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlmodel import Session

from ...analysis.comparing.differences import telling_settings
from ...charts.preview import Stroke, sparkline_of
from ...domain.limits import MAX_COMPARED
from ...domain.meaning.directions import Direction
from ...filters import tree
from ...filters.parser import FilterError
from ...runs.provenance import TracedWeights, trace_weights
from ...store.runs import revisions, search
from ...store.runs.search import Selection
from ...store.series import codec
from ...store.tables import Metric, Setting
from ...store.team import projects
from ..dependencies import Ctx
from ..history_table import MAX_COLUMNS, Row, SelectionParameters, TableParameters, as_columns, rows_of
from ..replies import wants_page
from ..templates import Page, render
from .comparison_tables import commonest

router = APIRouter(include_in_schema=False)

PAGE_SIZE = 50
_SUGGESTED_SETTINGS = 2
_MAX_HITS = 10


class HistoryParameters(TableParameters):
    page: int = Field(1, ge=1, le=10**9)
    # A run to compare the ticked ones with.
    compare: str = ""

    def address(self, **changes: Any) -> str:
        """The query string of this view with some changes. Most changes lead back to the first page."""
        changed = self.model_copy(update={"page": 1} | changes)
        return "?" + urlencode(changed.model_dump(exclude_defaults=True), doseq=True, safe="():/,")


@dataclass(frozen=True)
class Heading:
    """`first` is the order that a first click gives: the best on top."""

    field: tree.Field
    first: tree.Order

    def next_order(self, current: tree.Order) -> str:
        return str(tree.Order(self.field, not current.descending) if current.field == self.field else self.first)


@dataclass(frozen=True)
class HistoryPage(Page):
    template = "history.html"
    query: HistoryParameters
    order: tree.Order
    rows: Sequence[tuple[Row, Stroke | None]]
    # By the name of a standing column.
    headings: dict[str, Heading]
    columns: Sequence[Heading]
    total: int
    last_page: int
    may_compare_all: bool
    projects: Sequence[str]
    trash_count: int
    filter_error: FilterError | None
    unknown_fields: Sequence[tree.Field]
    # The weights whose hash the filter names.
    hits: Sequence[TracedWeights]
    upload_command: str
    revision: str


@router.get("/")
def show_history(ctx: Ctx, query: Annotated[HistoryParameters, Query()]) -> Response:
    error = None
    try:
        selection = query.selection()
    except FilterError as caught:
        if not wants_page(ctx.request):
            raise
        selection, error = query.model_copy(update={"q": ""}).selection(), caught
    with ctx.reading() as session:
        total, found = (0, []) if error else search.find(session, selection, PAGE_SIZE, (query.page - 1) * PAGE_SIZE)
        last_page = max(-(-total // PAGE_SIZE), 1)
        if query.page > last_page and not error:
            return ctx.redirect("/" + query.address(page=last_page))
        asked = as_columns([selection.order.field, *tree.fields_in(selection.filter)])
        rows = rows_of(session, found, [*query.columns(), *asked])
        headings = _standing_headings(rows)
        standing = [heading.field for heading in headings.values()]
        # Whatever the runs are sorted by is always in sight.
        chosen = (
            query.columns() if query.col else [*(field for field in asked if field not in standing), *_suggested(rows)]
        )
        columns = as_columns([*chosen, *(field for field in [selection.order.field] if field not in standing)])
        project_option = f"--form-string {shlex.quote(f'project={query.project}')} " if query.project else ""
        page = HistoryPage(
            query=query,
            order=selection.order,
            rows=[(row, _sparkline(row.labels.run.sparkline)) for row in rows],
            headings=headings,
            columns=[_heading(field, rows) for field in columns[:MAX_COLUMNS]],
            total=total,
            last_page=last_page,
            may_compare_all=2 <= total <= MAX_COMPARED,
            projects=projects.names(session),
            trash_count=search.count(session, Selection(project=query.project, in_trash=True)),
            filter_error=error,
            unknown_fields=[field for field in asked if not _is_in_use(session, field, rows)],
            hits=[hit for text in tree.digests_in(selection.filter) for hit in trace_weights(session, text, _MAX_HITS)],
            upload_command=ctx.upload_command(project_option),
            revision=revisions.of_history(session),
        )
    return render(ctx.request, page, 422 if error else 200)


@router.get("/runs")
def lead_to_history(ctx: Ctx) -> Response:
    return ctx.redirect("/")


@router.get("/compare/matching")
def compare_matching(ctx: Ctx, query: Annotated[SelectionParameters, Query()]) -> Response:
    with ctx.reading() as session:
        _, found = search.find(session, query.selection(), MAX_COMPARED)
    return ctx.redirect("/compare?" + urlencode({"run": [run.public_id for run in found]}, doseq=True))


def _standing_headings(rows: Sequence[Row]) -> dict[str, Heading]:
    fields = {name: tree.Field("property", name) for name in tree.PROPERTIES}
    if curve := commonest([row.labels.run.main_curve for row in rows]):
        fields["curve"] = tree.Field("metric", curve, "last")
    if evaluation := commonest([row.labels.run.main_evaluation for row in rows]):
        fields["evaluation"] = tree.Field("metric", evaluation)
    return {name: _heading(field, rows) for name, field in fields.items()}


def _heading(field: tree.Field, rows: Sequence[Row]) -> Heading:
    if field.kind == "metric":
        descending = any(
            row.metrics[field.name].direction is Direction.MAX for row in rows if field.name in row.metrics
        )
    else:
        descending = field.kind == "property" and field.name in ("added", "step")
    return Heading(field, tree.Order(field, descending))


def _suggested(rows: Sequence[Row]) -> list[tree.Field]:
    return [
        tree.Field("setting", name) for name in telling_settings([row.config for row in rows])[:_SUGGESTED_SETTINGS]
    ]


@lru_cache(maxsize=2000)
def _sparkline(packed: bytes | None) -> Stroke | None:
    """Sorting, filtering and paging show the same runs again and again."""
    return None if packed is None else sparkline_of(codec.unpack_points(packed))


def _is_in_use(session: Session, field: tree.Field, rows: Sequence[Row]) -> bool:
    is_in_sight = any(row.value(field) is not None for row in rows)
    return is_in_sight or search.is_in_use(session, Metric if field.kind == "metric" else Setting, field.name)
