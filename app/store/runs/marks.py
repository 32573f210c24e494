"""What people say of a checkpoint later: its scores, its aliases, and where its weights are."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from ...domain.checkpoints import Ledger, Record
from ...domain.errors import LimitError, NotFoundError
from ...domain.sources import Source
from ...domain.text import MetricName, TagNames, Text
from ...domain.wording import format_steps
from ..tables import Alias, Checkpoint, Mark, Run, now
from ..visibility import caller_of
from . import checkpoints, runs

_MOST_SCORES = 100
_IS_HELD = col(Alias.ended_at).is_(None)

Score = Annotated[float, Field(allow_inf_nan=False, strict=True)]


class Changes(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    aliases: TagNames | None = Field(None, description="Replaces its aliases. One that is in use in the project moves.")
    add_aliases: TagNames = []
    remove_aliases: TagNames = []
    scores: dict[MetricName, Score | None] = Field({}, description="They add to its others. Null removes one.")
    path: Text | None = Field(None, max_length=4000, description="Where its weights are; null or empty undoes it.")


@dataclass(frozen=True)
class FormerAlias:
    name: str
    given_at: datetime
    ended_at: datetime


@dataclass(frozen=True)
class Marks:
    """Each field is added to the checkpoint's record."""

    aliases: Sequence[str] = ()
    former_aliases: Sequence[FormerAlias] = ()
    scores: Mapping[str, float] = field(default_factory=dict)
    path: str | None = None


def apply(session: Session, run: Run, step: int, changes: Changes, known_steps: Collection[int]) -> None:
    """Where no listing tells which checkpoints exist, `known_steps` is empty and any step of the run will do."""
    row = next((one for one in checkpoints.rows_of(session, run) if one.step == step and one.is_current), None)
    mark = session.exec(select(Mark).filter_by(run_id=run.id, step=step, checkpoint_id=row and row.id)).first()
    if mark is None and row is None and not (step in known_steps if known_steps else step <= run.step):
        where = f"has checkpoints at {format_steps(sorted(known_steps))}" if known_steps else f"ends at {run.step:,}"
        raise NotFoundError(f"Run {run.public_id} has no checkpoint at step {step:,}; it {where}.")
    mark = mark or Mark(run_id=run.id, step=step, checkpoint_id=row.id if row else None)
    mark.scores = {name: value for name, value in {**mark.scores, **changes.scores}.items() if value is not None}
    if len(mark.scores) > _MOST_SCORES:
        raise LimitError(f"A checkpoint can have {_MOST_SCORES} scores at most.")
    if "path" in changes.model_fields_set:
        mark.path = changes.path or None
    session.add(mark)
    session.flush()

    held = {one.name: one for one in session.exec(select(Alias).where(Alias.mark_id == mark.id, _IS_HELD))}
    wanted = {*(held if changes.aliases is None else changes.aliases), *changes.add_aliases} - {*changes.remove_aliases}
    for name in held.keys() - wanted:
        held[name].ended_at = now()
    for alias, holder in _held_in(session, run.project_id, wanted - held.keys()):
        alias.ended_at = now()
        runs.mark_changed(holder)
    giver = caller_of(session).account_id
    session.add_all(Alias(mark_id=mark.id, name=name, given_by_id=giver) for name in sorted(wanted - held.keys()))
    runs.mark_changed(run)


def end_aliases_taken_in(session: Session, project_id: int, run: Run) -> None:
    """For a run that is about to move there. The project's own `released` stays what it was."""
    own = session.exec(select(Alias).join(Mark).where(Mark.run_id == run.id, _IS_HELD)).all()
    taken = {alias.name for alias, _ in _held_in(session, project_id, [one.name for one in own])}
    for alias in (one for one in own if one.name in taken):
        alias.ended_at = now()


def runs_with_alias(name: str) -> SelectOfScalar[int]:
    return select(Mark.run_id).join(Alias).where(Alias.name == name, _IS_HELD)


def of_checkpoint(session: Session, row: Checkpoint) -> Marks:
    return _by_checkpoint(session, row.run_id).get((row.step, row.id), Marks())


def marked_ledger(session: Session, run: Run, existing: Collection[int], jobs: Sequence[Source]) -> Ledger:
    """With a record too for each checkpoint that only a job or a mark tells of."""
    marks, rows = _by_checkpoint(session, run.id), checkpoints.rows_of(session, run)
    paths = {int(step): path for job in jobs for step, path in job.saved_paths.items() if int(step) in existing}
    told = {*paths, *(step for step, row_id in marks if step is not None and row_id is None)}
    bare = [
        Checkpoint(run_id=run.id, step=step, sha256=None, record={"step": step})
        for step in told - {one.step for one in rows if one.is_current}
    ]

    def record(row: Checkpoint) -> Record:
        own = marks.get((row.step, row.id), Marks())
        saved_at = paths.get(row.step) if row.is_current and row.step is not None else None
        return row.record | vars(own) | {"path": own.path or row.record.get("path") or saved_at}

    return checkpoints.ledger_from(sorted([*rows, *bare], key=lambda row: (row.step is None, row.step)), record)


def _by_checkpoint(session: Session, run_id: int) -> dict[tuple[int | None, int | None], Marks]:
    """By step and row."""
    found = session.exec(select(Mark).where(Mark.run_id == run_id)).all()
    aliases = defaultdict(list)
    for alias in session.exec(select(Alias).join(Mark).where(Mark.run_id == run_id)) if found else ():
        aliases[alias.mark_id].append(alias)
    return {
        (mark.step, mark.checkpoint_id): Marks(
            sorted(one.name for one in aliases[mark.id] if one.ended_at is None),
            [FormerAlias(one.name, one.given_at, one.ended_at) for one in aliases[mark.id] if one.ended_at],
            mark.scores,
            mark.path,
        )
        for mark in found
    }


def _held_in(session: Session, project_id: int, names: Collection[str]) -> Sequence[tuple[Alias, Run]]:
    holders = select(Alias, Run).select_from(Alias).join(Mark).join(Run).where(Run.project_id == project_id, _IS_HELD)
    return session.exec(holders.where(col(Alias.name).in_(names))).all() if names else ()
