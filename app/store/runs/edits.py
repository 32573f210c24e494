"""What people change about stored runs: their labels, and whether they are in the trash."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlmodel import Session, col, delete, select

from ...domain.errors import BadInputError
from ...domain.meaning.directions import Direction
from ...domain.metrics import own_name
from ...domain.text import Name, Notes, SourceAddress, TagNames, Verbatim
from ..database import batches
from ..files import contents
from ..tables import FormerLabel, NameSource, Project, Run, Tag, now
from ..team import projects, shares
from . import marks, metrics, runs, sources
from .search import Selection, conditions_of


class Changes(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    name: Name | None = None
    project: Name | None = Field(None, description="A new one is created, open to the team.")
    tags: TagNames | None = Field(None, description="Replaces all tags.")
    add_tags: TagNames = []
    remove_tags: TagNames = []
    notes: Notes | None = Field(None, description="Markdown.")
    source_url: SourceAddress | None = Field(None, description="An http or https address; null or empty removes it.")
    main_evaluation: Verbatim | None = Field(
        None, description="The metric to judge the run by; null or empty undoes it."
    )
    direction: Direction | Literal[""] | None = Field(None, description="That metric's; null or empty undoes it.")
    starred: bool | None = None
    trashed: bool | None = None

    @property
    def corrects_judging(self) -> bool:
        return bool(self.model_fields_set & {"main_evaluation", "direction"})


def apply(session: Session, targets: Sequence[Run], changes: Changes) -> None:
    """A run keeps its earlier names and projects, so that a job which still sends those finds it."""
    project = None if changes.project is None else projects.for_upload(session, changes.project)
    for run in targets:
        if changes.name is not None and changes.name != run.name:
            session.add(FormerLabel(run_id=run.id, name=run.name))
            run.name, run.name_source = changes.name, NameSource.GIVEN
        if project is not None and project.id != run.project_id:
            session.add(FormerLabel(run_id=run.id, project_id=run.project_id))
            marks.end_aliases_taken_in(session, project.id, run)
            if project.has_choices or session.get_one(Project, run.project_id).has_choices:
                run.reviewed_with = None
            run.project_id = project.id
        if "notes" in changes.model_fields_set:
            run.notes = changes.notes or ""
        if "source_url" in changes.model_fields_set:
            run.source_url = changes.source_url or None
        if changes.corrects_judging:
            _correct(session, run, changes)
        if changes.starred is not None:
            run.is_starred = changes.starred
        if changes.trashed is not None:
            run.trashed_at = (run.trashed_at or now()) if changes.trashed else None
        runs.mark_changed(run)
    for batch in batches([run.id for run in targets]):
        _retag(session, batch, changes)
    if project is not None:
        shares.end_those_out_of_sight(session)


def empty_trash(session: Session, project: str, until: datetime | None = None) -> int:
    """Deletes for good what the caller can see there. Returns the number of runs."""
    trashed = select(Run.id).where(*conditions_of(Selection(project=project, in_trash=True)))
    ids = session.exec(trashed if until is None else trashed.where(col(Run.trashed_at) <= until)).all()
    for batch in batches(ids):
        files = contents.held_by(session, batch)
        sources.bury(session, batch)
        session.exec(delete(Run).where(col(Run.id).in_(batch)))
        contents.release(session, files)
    return len(ids)


def _correct(session: Session, run: Run, changes: Changes) -> None:
    """The run must be reviewed before this shows."""
    if "main_evaluation" in changes.model_fields_set:
        given = changes.main_evaluation or None
        name = own_name(given, metrics.of_runs(session, [run])[run.id])
        if given and name is None:
            raise BadInputError(f"Run {run.public_id} has no metric named {given!r}; its `metrics` lists those it has.")
        run.corrected_evaluation, run.corrected_directions = name, {}
    if "direction" in changes.model_fields_set:
        name = run.corrected_evaluation or run.main_evaluation
        if changes.direction and name is None:
            raise BadInputError(f"Run {run.public_id} has no main evaluation yet; give `main_evaluation` too.")
        run.corrected_directions = {name: changes.direction} if name and changes.direction else {}


def _retag(session: Session, run_ids: Sequence[int], changes: Changes) -> None:
    added = {*(changes.tags or ()), *changes.add_tags} - {*changes.remove_tags}
    old = delete(Tag).where(col(Tag.run_id).in_(run_ids))
    session.exec(old if changes.tags is not None else old.where(col(Tag.name).in_([*added, *changes.remove_tags])))
    session.add_all(Tag(run_id=run_id, name=name) for run_id in run_ids for name in added)
