"""The runs of other trackers in an upload: the files beside them, and what they tell beyond their logs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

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
from ..store.runs import machines, mlflow, runs, sources
from ..store.tables import Attachment, NameSource, Run, now
from .envelopes import Envelope, IncomingFile, PackedFile
from .paths import Folder, UploadedPath

Unpacked = tuple[str, IncomingFile, bytes]

_RUN_FOLDER = re.compile(r"(offline-)?run-.+|latest-run")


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
    """What the sender says comes first. Importing again brings nothing back from the trash, and undoes no edit."""
    if source.record is None:
        return labels
    own = {"name": labels.name or source.record.name, "tags": [*labels.tags, *source.record.tags]}
    own |= {"notes": "\n\n".join(filter(None, (source.record.notes, labels.notes)))}
    return labels.model_copy(update={"automatic": True} | (own if source.id else {}))


def keep_record(session: Session, run: Run, source: Source, *, is_new: bool, is_named: bool) -> None:
    """For a source that has just been stored."""
    record = source.record
    assert record is not None
    if is_new and source.started_at:
        run.created_at = source.started_at
    if is_new and record.is_deleted:
        run.trashed_at = now()
    if run.status == Status.RUNNING:
        run.quiet_until = now() + PATIENCE[source.format]
    # A script can rename its run.
    if record.name and not is_new and not is_named and _is_named_by_its_tracker(session, run):
        run.name, run.name_source = record.name, NameSource.GIVEN
    if record.environment:
        machines.describe(session, source, record.environment)
    machines.replace_readings(session, run, source, record.readings)
    if record.mlflow_run:
        mlflow.keep_imported(session, run, record)


def keep_files(session: Session, run: Run, source: Source, envelope: Envelope) -> tuple[bool, set[str]]:
    """Returns whether any was new, and the paths of those that the run still lacks."""
    wanted = source.record.files if source.record else ()
    own = select(Attachment.name, Attachment.step).where(col(Attachment.run_id) == run.id)
    known = set(session.exec(own)) if wanted else set()
    lacking = [one for one in wanted if one[:2] not in known]
    for one in (one for one in lacking if one.path in envelope.files):
        attachments.add(session, run, one.name, one.step, *envelope.files[one.path], replaces=False)
        runs.mark_changed(run)
    paths = {one.path for one in lacking}
    return not paths.isdisjoint(envelope.files), paths - envelope.files.keys()


def _is_named_by_its_tracker(session: Session, run: Run) -> bool:
    was_renamed = any(name for _, name in runs.former_names(session, [run.id]))
    return not was_renamed and len(sources.of_run(session, run)) == 1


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
