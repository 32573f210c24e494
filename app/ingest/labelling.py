"""Gives a run the labels that came with an upload or a job."""

from sqlmodel import Session

from ..store import runs
from ..store.tables import NameSource, Run
from .request import Labels


def label(session: Session, run: Run, labels: Labels, derived_name: str | None, folder: str | None) -> bool:
    """Whether the run got a new tag."""
    for name, source in ((labels.name, NameSource.GIVEN), (derived_name, NameSource.DERIVED)):
        if name is not None and source > run.name_source:
            run.name, run.name_source = name, source
    # Added to, never overwritten: an upload cannot know what was written there since.
    if f"\n\n{labels.notes}\n\n" not in f"\n\n{run.notes}\n\n":
        run.notes = f"{run.notes}\n\n{labels.notes}".strip()
    run.source_url = labels.source_url or run.source_url
    run.folder = run.folder or folder
    return runs.add_tags(session, run, labels.tags)
