"""Jobs that log live, and what is told to others about runs."""

from datetime import datetime

from sqlalchemy import BigInteger, Double, UniqueConstraint
from sqlmodel import Field, SQLModel

from .columns import JsonText, now, owner, reference, row_id


class Job(SQLModel, table=True):
    id: int = row_id()
    key: str = Field(unique=True)
    run_id: int = owner("run.id", index=True)
    # Where its entries went last: the current branch, or a tail once another job has taken over.
    branch_id: int | None = reference("branch.id", index=True)
    place: str = Field(index=True)
    started_at: datetime
    outcome: str = ""
    is_trainer: bool = False
    is_resume: bool
    is_superseded: bool = False
    ending: str | None = None
    batches: int = Field(default=0, sa_type=BigInteger)
    # The length and last fingerprint of the history as the job knows it, and whether that ends in a summary.
    position: int = Field(default=0, sa_type=BigInteger)
    fingerprint: int = Field(default=0, sa_type=BigInteger)
    is_closed: bool = False
    # The seconds that the run's earlier jobs took.
    clock_offset: float = Field(default=0, sa_type=Double)


class Webhook(SQLModel, table=True):
    project_id: int = owner("project.id", primary_key=True)
    address: str
    # The server's address as the admin reached it, for links where no public address is set.
    link_base: str
    last_result: str


class Notice(SQLModel, table=True):
    __table_args__ = (UniqueConstraint("run_id", "event"),)

    id: int = row_id()
    run_id: int = owner("run.id")
    event: str
    detail: str = Field(sa_type=JsonText)
    # None once a server has taken it.
    due_at: datetime | None = Field(default_factory=now, index=True)
    attempts: int = 0
