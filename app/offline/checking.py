"""Reads files into a history that is thrown away, so that findings and filters are exactly those of a server."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlmodel import Session

from ..analysis.findings.subject import Subject
from ..analysis.recommending import recommend
from ..client.parcels import Parcel
from ..domain.access import OWNER
from ..domain.errors import BadInputError, ConflictError, LimitError
from ..domain.wording import format_number, format_setting
from ..filters import tree
from ..ingest.reviewing import subject_of
from ..settings import Settings
from ..store import findings, searching
from ..store.database import Database
from ..store.migrate import migrate
from ..store.searching import Selection
from ..store.tables import NameSource, Run
from .importing import import_parcel

Json = dict[str, Any]


def check_parcels(parcels: Iterable[Parcel], requirement: tree.Filter) -> tuple[list[Json], list[Json], list[Json]]:
    """The runs, the files that were skipped, and the folders or files that could not be read at all."""
    with TemporaryDirectory(prefix="trainboard-check-") as folder:
        settings = Settings(data_dir=Path(folder), database_url=None)
        with closing(Database(settings, create=True)) as database:
            migrate(database)
            skipped: list[Json] = []
            unreadable: list[Json] = []
            sources: dict[int, Path] = {}
            for parcel in parcels:
                try:
                    receipt = import_parcel(database, parcel, settings.limits)
                except (BadInputError, ConflictError, LimitError) as error:
                    place = f"{parcel.source}: " if parcel.source.is_dir() else ""
                    cause = next(iter(parcel.skipped.values()), error)
                    unreadable.append({"path": str(parcel.source), "reason": f"{place}{cause}"})
                    continue
                skipped += map(asdict, receipt.skipped)
                sources |= {stored.run.id: parcel.source for stored in receipt.runs}
            with database.reading(OWNER) as session:
                meeting = {run.id for run in searching.find(session, Selection(requirement))[1]}
                runs = reversed(searching.find(session, Selection())[1])
                reports = [_report(session, run, sources[run.id], requirement, meeting) for run in runs]
                return reports, skipped, unreadable


def _report(session: Session, run: Run, source: Path, requirement: tree.Filter, meeting: set[int]) -> Json:
    subject, diagnosis = subject_of(session, run), findings.of_run(session, run)
    return {
        "name": source.name if run.name_source == NameSource.PLACEHOLDER else run.name,
        "path": str(source),
        "status": run.status,
        "step": run.step,
        "max_steps": run.max_steps,
        "findings": [
            {name: value for name, value in vars(one).items() if name != "span"} for one in diagnosis.findings
        ],
        "unchecked": list(map(asdict, diagnosis.unchecked)),
        "recommendation": asdict(recommend(subject, diagnosis.findings)),
        "meets_requirement": run.id in meeting,
        "required_values": {str(field): _value_of(subject, field) for field in tree.fields_in(requirement)},
    }


def _value_of(subject: Subject, field: tree.Field) -> str:
    if field.kind == "property":
        return f"{subject.step:,}"
    if field.kind == "setting":
        return format_setting(subject.config[field.name]) if field.name in subject.config else "not set"
    value = subject.metrics[field.name].pick(field.statistic) if field.name in subject.metrics else None
    return "not logged" if value is None else format_number(value, 6)
