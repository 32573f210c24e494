"""The runs of other trackers in an upload: the files beside them, and what they tell beyond their logs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlmodel import Session, col, select

from ..domain.errors import BadInputError
from ..domain.labels import Labels
from ..domain.limits import MAX_NAME_LENGTH, Allowance
from ..domain.media import media_type_of
from ..domain.runs import Status
from ..domain.sources import WANDB, Source
from ..domain.trackers import PATIENCE, LoggedFile
from ..formats.file import read_file
from ..store.files import attachments, contents
from ..store.runs import edits, machines, mlflow, runs
from ..store.tables import Attachment, Run, now
from .envelopes import Envelope, IncomingFile, PackedFile
from .paths import Folder, UploadedPath

Unpacked = tuple[str, IncomingFile, bytes]

_RUN_FOLDER = re.compile(r"(offline-)?run-.+|latest-run")
# W&B ends a file's name with the beginning of its hash, which tells several of one step apart.
_MARK_LENGTH = 20
_MARK = re.compile(rf"_([0-9a-f]{{{_MARK_LENGTH}}})\.[\w.]+\Z")


class WandbFolders:
    """For one upload. What lies in a run's `files` belongs to its `.wandb` file, and is no log of its own."""

    def __init__(self) -> None:
        self._files: dict[Folder, dict[str, Unpacked]] = {}

    def sort_out(self, files: Iterable[Unpacked]) -> Iterator[Unpacked]:
        """Gives all but those."""
        with_a_run = set()
        for one in files:
            parts = UploadedPath.parse(one[1].name).parts
            depths = (
                at for at in range(1, len(parts) - 1) if parts[at] == "files" and _RUN_FOLDER.fullmatch(parts[at - 1])
            )
            if depth := next(depths, None):
                self._files.setdefault(parts[:depth], {})["/".join(parts[depth + 1 :])] = one
                continue
            with_a_run |= {parts[:-1]} if parts[-1].endswith(".wandb") else set()
            yield one
        for folder in self._files.keys() - with_a_run:
            yield from self._files.pop(folder).values()

    def settle(self, found: dict[Source, Envelope], allowance: Allowance) -> None:
        for source, envelope in found.items():
            if source.format == WANDB and (beside := self._files.get(envelope.path.parts[:-1])):
                contents_by_path = {path: data for path, (_, _, data) in beside.items()}
                found[source] = replace(envelope, files=_take_files(source, contents_by_path, allowance))


def labels_for(source: Source, labels: Labels) -> Labels:
    """What the sender says comes first. Importing again brings nothing back from the trash."""
    if source.record is None:
        return labels
    return labels.model_copy(update={"automatic": True, "name": labels.name or source.labels["name"]})


def keep_record(session: Session, run: Run, source: Source, *, is_new: bool) -> None:
    """For a source that has just been stored."""
    record = source.record
    assert record is not None
    if is_new and source.started_at:
        run.created_at = source.started_at
    if is_new and record.is_deleted:
        run.trashed_at = now()
    if run.status == Status.RUNNING:
        run.quiet_until = now() + PATIENCE[source.format]
    _relabel(session, run, source.labels, record.earlier_labels)
    if record.environment:
        machines.describe(session, source, record.environment)
    machines.replace_readings(session, run, source, record.readings)
    if record.mlflow_run:
        mlflow.keep_imported(session, run, record)


def keep_files(session: Session, run: Run, source: Source, envelope: Envelope) -> tuple[bool, set[str]]:
    """Returns whether any was new, and the paths of those that the run still lacks."""
    wanted = source.record.files if source.record else ()
    own = select(Attachment.name, Attachment.step, Attachment.sha256).where(col(Attachment.run_id) == run.id)
    stored = session.exec(own).all() if wanted else ()
    known = {(name, step, mark) for name, step, sha256 in stored for mark in (None, sha256[:_MARK_LENGTH])}
    lacking = [
        one for one in wanted if (one.name, one.step, (found := _MARK.search(one.path)) and found[1]) not in known
    ]
    for one in (one for one in lacking if one.path in envelope.files):
        attachments.add(session, run, one.name, one.step, *envelope.files[one.path], replaces=False)
        runs.mark_changed(run)
    paths = {one.path for one in lacking}
    return not paths.isdisjoint(envelope.files), paths - envelope.files.keys()


def _relabel(session: Session, run: Run, new: Mapping[str, Any], old: Mapping[str, Any]) -> None:
    """Only what has changed in the tracker is applied, and only where nobody has changed it here."""
    if new["name"] and run.name == old.get("name"):
        run.name = new["name"]
    if new["notes"] != old.get("notes", "") and run.notes == old.get("notes", ""):
        run.notes = new["notes"]
    added, removed = set(new["tags"]).difference(old.get("tags", ())), set(old.get("tags", ())).difference(new["tags"])
    if added or removed:
        edits.apply(session, [run], edits.Changes.model_validate({"add_tags": [*added], "remove_tags": [*removed]}))


def _take_files(source: Source, beside: dict[str, bytes], allowance: Allowance) -> dict[str, PackedFile]:
    from ..formats.wandb import with_side_files

    record = source.record
    assert record is not None
    if record.environment:
        sides = (beside.get(name, b"") for name in ("wandb-metadata.json", "requirements.txt"))
        record.environment = with_side_files(record.environment, *sides)
    sent = [one for one in record.files if one.path in beside]
    for one in (one for one in sent if one.path.endswith(".table.json")):
        _take_samples(source, one, beside[one.path], allowance)
    return {one.path: PackedFile(contents.pack(beside[one.path]), media_type_of(beside[one.path])) for one in sent}


def _take_samples(source: Source, table: LoggedFile, data: bytes, allowance: Allowance) -> None:
    """Any other table is only an attachment."""
    with suppress(BadInputError):
        name = table.name.removesuffix(".table.json")[:MAX_NAME_LENGTH]
        for found in read_file("table.json", data, allowance)[0][0].samples:
            step = table.step if found.step is None else found.step
            source.samples = [*source.samples, replace(found, name=name, step=step)]
