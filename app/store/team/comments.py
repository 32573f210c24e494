"""What the team says about a run."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, select

from ...domain.errors import ForbiddenError, NotFoundError
from ..runs import runs
from ..tables import Comment, Run
from ..visibility import caller_of
from . import accounts


@dataclass(frozen=True)
class Remark:
    id: int
    author: str | None
    step: int | None
    text: str
    created_at: datetime
    may_delete: bool


def of_run(session: Session, run: Run) -> list[Remark]:
    """Oldest first. They are the team's own, so a share link shows none."""
    caller = caller_of(session)
    if caller.is_guest:
        return []
    rows = session.exec(select(Comment).where(Comment.run_id == run.id).order_by(col(Comment.id))).all()
    authors = accounts.names_of(session, (row.author_id for row in rows))
    return [
        Remark(row.id, authors.get(row.author_id), row.step, row.text, row.created_at, caller.may_manage(row.author_id))
        for row in rows
    ]


def add(session: Session, run: Run, text: str, step: int | None) -> Remark:
    caller = caller_of(session)
    comment = Comment(run_id=run.id, author_id=caller.account_id, step=step, text=text)
    session.add(comment)
    runs.mark_changed(run)
    session.flush()
    return Remark(comment.id, caller.name, step, text, comment.created_at, may_delete=True)


def remove(session: Session, run: Run, comment_id: int) -> None:
    comment = session.get(Comment, comment_id)
    if comment is None or comment.run_id != run.id:
        raise NotFoundError(f"Run {run.public_id} has no comment {comment_id}; it may have been deleted already.")
    if not caller_of(session).may_manage(comment.author_id):
        raise ForbiddenError("Only its author or an admin may delete a comment.")
    session.delete(comment)
    runs.mark_changed(run)
