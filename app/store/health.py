"""Whether the database answers."""

from sqlmodel import Session, select

from .tables import Run


def check(session: Session) -> None:
    """Reads a real table, so that a missing schema fails too."""
    session.exec(select(Run.id).limit(1)).first()
