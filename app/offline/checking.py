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
from ..domain.limits import Limits
from ..domain.wording import format_number, format_setting
from ..filters import tree
from ..ingest.reading import read_files
from ..ingest.request import IncomingFile, Receipt
from ..ingest.reviewing import subject_of
from ..settings import Settings
from ..store import findings, searching
from ..store.database import Database
from ..store.migrate import migrate
from ..store.searching import Selection
from ..store.tables import NameSource, Run
from .importing import import_parcel

Json = dict[str, Any]
_REFUSALS = (BadInputError, ConflictError, LimitError)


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
                receipt, refused = _import_what_reads(database, parcel, settings.limits)
                skipped += map(asdict, receipt.skipped)
                unreadable += ({"path": str(path), "reason": reason} for path, reason in refused.items())
                sources |= {stored.run.id: parcel.loose.get(stored.sent_as, parcel.source) for stored in receipt.runs}
            with database.reading(OWNER) as session:
                meeting = {run.id for run in searching.find(session, Selection(requirement))[1]}
                runs = reversed(searching.find(session, Selection())[1])
                reports = [_report(session, run, sources[run.id], requirement, meeting) for run in runs]
                return reports, skipped, unreadable


def _import_what_reads(database: Database, parcel: Parcel, limits: Limits) -> tuple[Receipt, dict[Path, str]]:
    """With the reason for each path that is left out. One bad file does not hide the others named beside it."""
    try:
        return import_parcel(database, parcel, limits), {}
    except _REFUSALS as error:
        cause = str(next(iter(parcel.skipped.values()), error))
    if len(parcel.loose) < 2:
        return Receipt([], []), {parcel.source: cause if parcel.loose else f"{parcel.source}: {cause}"}
    refused = {path: reason for name, path in parcel.loose.items() if (reason := _fault_of(name, parcel, limits))}
    rest = [path for path in parcel.loose.values() if path not in refused]
    if not refused or not rest:
        return Receipt([], []), refused or {parcel.source: cause}
    receipt, also_refused = _import_what_reads(database, parcel.only(rest), limits)
    return receipt, refused | also_refused


def _fault_of(name: str, parcel: Parcel, limits: Limits) -> str | None:
    try:
        read_files([IncomingFile(name, lambda: parcel.files[name])], limits)
    except _REFUSALS as error:
        return str(error)
    return None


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
