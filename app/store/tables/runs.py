"""Runs and all that they hold."""

from datetime import datetime
from enum import IntEnum
from typing import Any

from sqlalchemy import BigInteger, Double, Index, Text, false
from sqlmodel import Field, SQLModel

from .columns import JsonText, NanAsNull, RowId, json_list, json_object, now, owner, reference, row_id


class NameSource(IntEnum):
    """A name gives way to one from a higher source."""

    PLACEHOLDER = 0
    DERIVED = 1
    GIVEN = 2


class Project(SQLModel, table=True):
    id: int = row_id()
    name: str = Field(unique=True)
    is_private: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    created_by_id: int | None = reference("account.id")


class Run(SQLModel, table=True):
    # Enough to count and filter runs without reading their wide rows.
    __table_args__ = (Index("ix_run_listing", "trashed_at", "id", "project_id", "status"),)

    id: int = row_id()
    public_id: str = Field(unique=True)
    project_id: int = Field(foreign_key="project.id", sa_type=RowId)
    name: str
    name_source: int
    notes: str = Field(default="", sa_type=Text)
    source_url: str | None = None
    # The output folder as the upload named it. It only breaks ties between matching runs.
    folder: str | None = None
    first_fingerprint: int | None = Field(default=None, sa_type=BigInteger, index=True)
    uploaded_by_id: int | None = reference("account.id")
    forked_from_id: int | None = reference("run.id", index=True)
    forked_at_step: int | None = Field(default=None, sa_type=BigInteger)
    status: str
    step: int = Field(default=0, sa_type=BigInteger)
    max_steps: int | None = Field(default=None, sa_type=BigInteger)
    epoch: float | None = Field(default=None, sa_type=Double)
    best_metric: float | None = Field(default=None, sa_type=Double)
    best_checkpoint: str | None = Field(default=None, sa_type=JsonText)
    best_step: int | None = Field(default=None, sa_type=BigInteger)
    # The step at which the Trainer gave those three.
    best_as_of: int = Field(default=0, sa_type=BigInteger, sa_column_kwargs={"server_default": "0"})
    # The checkpoint folders that were seen, with or without a manifest.
    saved_steps: list[int] = json_list()
    # The steps from which jobs went on. Only a resume that abandoned entries leaves a tail too.
    resumed_at: list[int] = json_list()
    # Both are of use only while it is running.
    heard_at: datetime | None = Field(default=None, index=True)
    seconds_left: float | None = Field(default=None, sa_type=Double)
    summary: dict[str, float] = Field(default_factory=dict, sa_type=JsonText)
    # From `*_results.json`. The summary has those that the history lacks.
    results: dict[str, float] = json_object()
    main_curve: str | None = None
    main_evaluation: str | None = None
    # What people chose instead of the main evaluation and the directions that were worked out.
    corrected_evaluation: str | None = None
    corrected_directions: dict[str, str] = json_object()
    # The edition of the rules that gave its findings. None once the run has grown past them.
    reviewed_with: str | None = Field(default=None, index=True)
    # By kind, why a check could not run.
    unchecked: dict[str, str] = json_object()
    # The main curve, reduced for the history page.
    sparkline: bytes | None = None
    is_starred: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    trashed_at: datetime | None = None
    # Rises with every change, for caches and live pages.
    revision: int = 0
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now, index=True)


class FormerLabel(SQLModel, table=True):
    """A name that the run had, or a project that it was in. Uploads still match it there."""

    __tablename__ = "former_label"

    id: int = row_id()
    run_id: int = owner("run.id", index=True)
    name: str | None = None
    project_id: int | None = owner("project.id", default=None, index=True)


class Tag(SQLModel, table=True):
    run_id: int = owner("run.id", primary_key=True)
    name: str = Field(primary_key=True, index=True)


class Setting(SQLModel, table=True):
    """One key of a run's configuration. `number` and `text` repeat the value for SQL to filter and sort by."""

    __table_args__ = (Index(None, "name", "number"), Index(None, "name", "text"))

    run_id: int = owner("run.id", primary_key=True)
    name: str = Field(primary_key=True)
    value: Any = Field(sa_type=JsonText, nullable=True)
    number: float | None = Field(sa_type=Double)
    text: str | None
    # The format of the file that gave it.
    source: str = Field(sa_column_kwargs={"server_default": "trainer_state"})


class Metric(SQLModel, table=True):
    """The statistics of one metric on a run's current branch."""

    # Enough to filter and sort by one metric without reading the table.
    __table_args__ = (Index("ix_metric_values", "name", "run_id", "direction", "best", "last"),)

    run_id: int = owner("run.id", primary_key=True)
    name: str = Field(primary_key=True)
    count: int = Field(sa_type=BigInteger)
    last: float = Field(sa_type=NanAsNull, nullable=True)
    min: float | None = Field(sa_type=Double)
    max: float | None = Field(sa_type=Double)
    best: float | None = Field(sa_type=Double)
    best_step: int | None = Field(sa_type=BigInteger)
    direction: str | None


class Branch(SQLModel, table=True):
    """Entries `start` up to `end` of a history.

    Each run has one current branch, which starts at 0, and a tail for each time that a resume abandoned entries.
    """

    id: int = row_id()
    run_id: int = owner("run.id", index=True)
    # 0 for the current branch; tails count from 1 in the order they were abandoned, and logs from -1 down.
    number: int = 0
    start: int = Field(default=0, sa_type=BigInteger)
    end: int = Field(default=0, sa_type=BigInteger)
    resumed_at_step: int | None = Field(default=None, sa_type=BigInteger)
    origin: str | None = Field(default=None, index=True)
    # On the current branch, None until a trainer state arrives. On a log, its planned steps and number of points.
    arguments: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    # Set for a log, and for a tail that was worked out from logs.
    log_kind: str | None = None
    # Set for a log, which is found by it.
    first_fingerprint: int | None = Field(default=None, sa_type=BigInteger, index=True)
    # Whether a log's last entry may have been only half written.
    may_be_cut: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    # Seconds by step, where a log tells them.
    clock: bytes | None = None


class FingerprintChunk(SQLModel, table=True):
    __tablename__ = "fingerprint_chunk"

    branch_id: int = owner("branch.id", primary_key=True)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    fingerprints: bytes


class Chunk(SQLModel, table=True):
    """Consecutive points of one metric. The large columns come last, so that SQLite can stop reading before them."""

    branch_id: int = owner("branch.id", primary_key=True)
    in_summary: bool = Field(primary_key=True)
    metric: str = Field(primary_key=True)
    # The index of its first point in the whole series.
    rank: int = Field(primary_key=True, sa_type=BigInteger)
    count: int
    first_step: int = Field(sa_type=BigInteger)
    last_step: int = Field(sa_type=BigInteger)
    all_finite: bool
    outline: bytes
    points: bytes
    positions: bytes


class Checkpoint(SQLModel, table=True):
    id: int = row_id()
    run_id: int = owner("run.id", index=True)
    # None for the final weights.
    step: int | None = Field(sa_type=BigInteger)
    sha256: str | None
    superseded: bool = False
    # The number of the abandoned tail that saved it.
    tail: int | None = None
    # Stands for the output folder in which a client saw it.
    place: str | None = Field(default=None, index=True)
    record: dict[str, Any] = Field(sa_type=JsonText)


class Digest(SQLModel, table=True):
    """A hash by which a checkpoint can be found."""

    checkpoint_id: int = owner("checkpoint.id", primary_key=True)
    sha256: str = Field(primary_key=True, index=True)
    # None for the hash of the weights as a whole.
    path: str | None = Field(sa_type=JsonText)


class StoredFinding(SQLModel, table=True):
    __tablename__ = "finding"
    __table_args__ = (Index(None, "kind", "run_id"), Index(None, "severity", "run_id"))

    run_id: int = owner("run.id", primary_key=True)
    kind: str = Field(primary_key=True)
    severity: str
    message: str = Field(sa_type=JsonText)
    advice: str = Field(sa_type=JsonText)
    step: int | None = Field(sa_type=BigInteger)
    evidence: dict[str, Any] = Field(sa_type=JsonText)
    metric: str | None
    span: list[int] | None = Field(sa_type=JsonText)


class Original(SQLModel, table=True):
    """An uploaded file, compressed, so that it can be downloaded and read again by a better reader."""

    # A number is never used twice, so a link to a replaced file can't serve another.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = row_id()
    run_id: int = owner("run.id", index=True)
    name: str
    format: str
    size: int = Field(sa_type=BigInteger)
    # A file is known either by its history's length and last fingerprint, or by a digest of its content.
    entries: int = Field(sa_type=BigInteger)
    last_fingerprint: int | None = Field(sa_type=BigInteger)
    digest: str | None = Field(index=True)
    uploaded_at: datetime = Field(default_factory=now)
    data: bytes
