"""The runs that a server must attend to between requests."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from .tables import Run


def unreviewed(
    session: Session, edition: str | None, up_to: int | None, leaving_out: Collection[int] = ()
) -> Run | None:
    """The newest run up to that id that has grown past its findings, or has them from another edition."""
    is_due: ColumnElement[bool] = col(Run.reviewed_with).is_(None)
    if edition is not None:
        is_due |= col(Run.reviewed_with) != edition
    found = select(Run).where(is_due, col(Run.id).not_in(leaving_out))
    found = found if up_to is None else found.where(Run.id <= up_to)
    return session.exec(found.order_by(col(Run.id).desc()).limit(1)).first()


def silent_since(session: Session, moment: datetime) -> Sequence[Run]:
    return session.exec(select(Run).where(col(Run.heard_at) < moment)).all()
