"""Short texts that change whenever what a page shows does."""

from collections.abc import Iterable, Sequence

from sqlmodel import Session, col, func, select

from ..tables import Run


def of_runs(session: Session, public_ids: Sequence[str]) -> str:
    asked_for = col(Run.public_id).in_([one for one in public_ids if one.isalnum()])
    return combined(session.exec(select(Run.revision).where(asked_for)))


def combined(revisions: Iterable[int]) -> str:
    return str(sum(revisions))


def of_history(session: Session) -> str:
    latest = session.exec(select(Run.updated_at).order_by(col(Run.updated_at).desc()).limit(1)).first()
    # Emptying the trash leaves no run to bear its time.
    trashed = session.exec(select(func.count()).where(col(Run.trashed_at).is_not(None))).one()
    # A long upload can commit after a later change.
    newest = session.exec(select(Run.id).order_by(col(Run.id).desc()).limit(1)).first()
    return "" if latest is None else f"{latest.isoformat()} {trashed} {newest}"
