"""Filtering and sorting the history, in SQL."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Double, case, cast, false, literal, true
from sqlmodel import Session, and_, col, func, not_, or_, select

from ...domain.findings import Severity
from ...domain.operators import OPERATORS
from ...filters import tree
from ..database import batches
from ..tables import Account, Metric, Project, Run, Setting, StoredFinding, Tag, metadata
from ..team.accounts import key_of
from . import digests, marks
from .config import INDEXED_TEXT_LENGTH


@dataclass(frozen=True)
class Selection:
    filter: tree.Filter = tree.EVERYTHING
    project: str = ""
    in_trash: bool = False
    order: tree.Order = tree.NEWEST_FIRST


def find(session: Session, selection: Selection, limit: int | None = None, offset: int = 0) -> tuple[int, list[Run]]:
    """The number of all matching runs, and one page of them."""
    conditions = conditions_of(selection)
    if selection.filter == tree.EVERYTHING:
        # With nothing to filter, an index gives the count by itself, and the newest runs without sorting.
        ids = select(Run.id).where(*conditions).order_by(*_ordering(selection.order)).limit(limit).offset(offset)
        return count(session, selection), _load(session, session.exec(ids).all())
    # Only ids are sorted, and the filter runs once.
    page = select(Run.id, func.count().over()).where(*conditions).order_by(*_ordering(selection.order))
    rows = session.exec(page.limit(limit).offset(offset)).all()
    if not rows:
        return count(session, selection) if offset else 0, []
    return rows[0][1], _load(session, [run_id for run_id, _ in rows])


def public_ids(session: Session, selection: Selection) -> Sequence[str]:
    return session.exec(
        select(Run.public_id).where(*conditions_of(selection)).order_by(*_ordering(selection.order))
    ).all()


def trash_of(session: Session, project: str) -> tuple[int, datetime | None]:
    """How many runs are in it, and when the last came."""
    in_trash = conditions_of(Selection(project=project, in_trash=True))
    return session.exec(select(func.count(), func.max(Run.trashed_at)).where(*in_trash)).one()


def count(session: Session, selection: Selection) -> int:
    return session.exec(select(func.count()).select_from(Run).where(*conditions_of(selection))).one()


def conditions_of(selection: Selection) -> list[ColumnElement[bool]]:
    trashed = col(Run.trashed_at).is_not(None)
    project = tree.Label("project", selection.project) if selection.project else tree.EVERYTHING
    return [trashed if selection.in_trash else ~trashed, _condition(project), _condition(selection.filter)]


def _load(session: Session, ids: Sequence[int]) -> list[Run]:
    found: dict[int, Run] = {}
    for batch in batches(ids):
        found |= {run.id: run for run in session.exec(select(Run).where(col(Run.id).in_(batch)))}
    return [found[run_id] for run_id in ids]


def _condition(term: tree.Filter) -> ColumnElement[bool]:
    """Never NULL, so that `not` is the exact opposite."""
    match term:
        case tree.AllOf():
            return and_(true(), *map(_condition, term.terms))
        case tree.AnyOf():
            return or_(*map(_condition, term.terms))
        case tree.Not():
            return not_(_condition(term.term))
        case tree.Search(text):
            tagged = select(Tag.run_id).where(_contains(Tag.name, text))
            is_id = col(Run.public_id) == text
            has_hash = col(Run.id).in_(digests.runs_with(term.digest)) if term.digest else false()
            return or_(_contains(Run.name, text), _contains(Run.notes, text), col(Run.id).in_(tagged), is_id, has_hash)
        case tree.Label():
            return _label(term)
        case tree.Comparison():
            return _comparison(term)


def _label(label: tree.Label) -> ColumnElement[bool]:
    match label.kind, label.value:
        case "tag", name:
            is_named = _contains(Tag.name, name) & (func.length(Tag.name) == len(name))
            return col(Run.id).in_(select(Tag.run_id).where(is_named))
        case "project", name:
            return col(Run.project_id).in_(select(Project.id).where(func.lower(Project.name) == func.lower(name)))
        case "name", text:
            return _contains(Run.name, text)
        case "by", name:
            return func.coalesce(Run.uploaded_by_id, 0).in_(select(Account.id).where(Account.key == key_of(name)))
        case "status", status:
            return col(Run.status) == status
        case "finding", name:
            column = StoredFinding.severity if name in list(Severity) else StoredFinding.kind
            return col(Run.id).in_(select(StoredFinding.run_id).where(column == name))
        case "hash", beginning:
            return col(Run.id).in_(digests.runs_with(beginning))
        case "alias", name:
            return col(Run.id).in_(marks.runs_with_alias(name))
        case "is", "starred":
            return col(Run.is_starred) == true()
        case "is", "forked":
            return col(Run.forked_at_step).is_not(None)
    raise NotImplementedError(label)


def _comparison(term: tree.Comparison) -> ColumnElement[bool]:
    field, value = term.field, term.value
    compare: Callable[[Any, Any], ColumnElement[bool]] = OPERATORS[term.operator]
    if isinstance(value, float) and math.isnan(value):
        return false()
    if field.kind == "property":
        return compare(cast(Run.step, Double), value)
    if field.kind == "metric":
        matches = compare(_metric_value(field), literal(value, Double))
        return col(Run.id).in_(select(Metric.run_id).where(Metric.name == field.name, matches))
    if value is None:
        equal: ColumnElement[bool] = col(Setting.value).is_(None)
    else:
        column, value = (
            (Setting.text, value[:INDEXED_TEXT_LENGTH]) if isinstance(value, str) else (Setting.number, value)
        )
        equal = col(column).is_not_distinct_from(value)
    matches = equal if term.operator == "=" else ~equal if term.operator == "!=" else compare(Setting.number, value)
    return col(Run.id).in_(select(Setting.run_id).where(Setting.name == field.name, matches))


def _metric_value(field: tree.Field) -> ColumnElement[Any]:
    """As `Statistics.pick`."""
    columns = metadata.tables["metric"].c
    if field.statistic is not None:
        return columns[field.statistic]
    return case((columns.direction.is_(None), columns.last), else_=columns.best)


def _contains(column: Any, text: str) -> ColumnElement[bool]:
    """Whatever the case. SQLite's own `lower` knows ASCII only, and PostgreSQL's depends on its locale."""
    if text.isascii():
        return col(column).icontains(text, autoescape=True)
    cases = (sorted({form for form in (letter, letter.lower(), letter.upper()) if len(form) == 1}) for letter in text)
    return col(column).regexp_match("".join(f"[{''.join(map(re.escape, forms))}]" for forms in cases))


def _ordering(order: tree.Order) -> list[ColumnElement[Any]]:
    """Runs with no finite value come last both ways."""
    field = order.field
    keys: list[Any]
    if field.kind == "metric":
        value = _metric_value(field)
        finite = func.abs(value, type_=Double) <= sys.float_info.max
        # With `=`, SQLite takes the unique index and reads each row, instead of the index that holds the values.
        of_run = col(Metric.run_id).between(Run.id, Run.id)
        keys = [select(value).where(of_run, Metric.name == field.name, finite).scalar_subquery()]
    elif field.kind == "setting":
        keys = [
            select(column).where(Setting.run_id == Run.id, Setting.name == field.name).scalar_subquery()
            for column in (col(Setting.number), func.lower(Setting.text))
        ]
    else:
        project = select(func.lower(Project.name)).where(Project.id == Run.project_id).scalar_subquery()
        own: dict[str, Any] = {
            "name": func.lower(Run.name),
            "project": project,
            "status": Run.status,
            "step": Run.step,
            "added": Run.created_at,
        }
        # These are never NULL, and without saying so an index can give the order.
        tie = col(Run.id).asc() if field.name == "added" and not order.descending else col(Run.id).desc()
        return [own[field.name].desc() if order.descending else own[field.name].asc(), tie]
    return [*((key.desc() if order.descending else key.asc()).nulls_last() for key in keys), col(Run.id).desc()]


Named = type[Metric] | type[Setting] | type[Tag]


def in_use(session: Session, table: Named, selection: Selection, containing: str, limit: int) -> list[str]:
    """The most widely used first."""
    name = col(table.name)
    found = select(name).join(Run).where(*conditions_of(selection), name.icontains(containing, autoescape=True))
    return list(session.exec(found.group_by(name).order_by(func.count().desc(), name).limit(limit)))


def is_in_use(session: Session, table: Named, name: str) -> bool:
    return session.exec(select(Run.id).join(table).where(table.name == name).limit(1)).first() is not None
