"""The names of metrics, settings and tags in use, for completion."""

from sqlmodel import Session, col, func, select

from .searching import Selection, conditions_of
from .tables import Metric, Run, Setting, Tag

Named = type[Metric] | type[Setting] | type[Tag]


def in_use(session: Session, table: Named, selection: Selection, containing: str, limit: int) -> list[str]:
    """The most widely used first."""
    name = col(table.name)
    found = select(name).join(Run).where(*conditions_of(selection), name.icontains(containing, autoescape=True))
    return list(session.exec(found.group_by(name).order_by(func.count().desc(), name).limit(limit)))


def is_in_use(session: Session, table: Named, name: str) -> bool:
    return session.exec(select(Run.id).join(table).where(table.name == name).limit(1)).first() is not None
