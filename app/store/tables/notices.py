"""What is told to others about runs."""

from datetime import datetime

from sqlalchemy import UniqueConstraint
from sqlmodel import Field, SQLModel

from .columns import JsonText, now, owner, row_id


class Webhook(SQLModel, table=True):
    project_id: int = owner("project.id", primary_key=True)
    address: str
    # The server's address as it was last reached, for links where no public address is set.
    link_base: str
    last_result: str
    last_called_at: datetime | None = None


class Notice(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("run_id", "event"),)

    id: int = row_id()
    run_id: int = owner("run.id")
    event: str
    detail: str = Field(sa_type=JsonText)
    # None once a server has taken it.
    due_at: datetime | None = Field(default_factory=now, index=True)
    attempts: int = 0
