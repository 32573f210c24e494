"""The files in a job's batches: attachments, samples and their media. The slow work comes before the write lock."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from sqlmodel import Session

from ..domain.access import Caller
from ..domain.errors import BadInputError, LimitError, said_of
from ..domain.limits import MAX_ATTACHMENT_MB
from ..domain.media import media_type_of
from ..domain.samples import Samples, SampleSet
from ..domain.sources import Source
from ..formats.batches import Delivery, FileKind, FilePart
from ..store.database import Database
from ..store.files import attachments, contents, media
from ..store.runs import samples, sources
from ..store.tables import Run

Keeping = Callable[[Session, Run, Source], object]


def prepare_files(database: Database, caller: Caller, delivery: Delivery) -> dict[int, list[Keeping]]:
    """By the number of a batch, what stores its files."""
    with database.reading(caller) as session:
        found = sources.of_job(session, delivery.job)
        received = found[0].batches if found else 0
        new = (
            dict(list(enumerate(delivery.batches, delivery.first))[received - delivery.first :])
            if received >= delivery.first
            else {}
        )
        parts = [part for batch in new.values() for part in batch.files]
        # What came in earlier requests is needed only once the file's end is here.
        is_continued = parts and parts[0].offset and any(part.sha256 for part in parts)
        pieces = [attachments.staged(session, found[2])] if found and is_continued else []
    prepared: dict[int, list[Keeping]] = {}
    for number, batch in new.items():
        inputs, prepared[number] = [], []
        for part in batch.files:
            if part.offset + len(part.data) > MAX_ATTACHMENT_MB * 2**20:
                raise LimitError(f"The file {part.name!r} is over the limit of {MAX_ATTACHMENT_MB} MB.")
            pieces = [*pieces, part.data] if part.offset else [part.data]
            if part.sha256 is None:
                prepared[number].append(partial(_stage, part))
                continue
            if hashlib.sha256(data := b"".join(pieces)).hexdigest() != part.sha256:
                raise BadInputError(f"The file {part.name!r} did not arrive whole.")
            prepared[number] += [_clear_the_stage] * bool(part.offset)
            if part.kind is FileKind.MEDIUM:
                inputs.append(media.pack(part.name, data))
            elif part.kind is FileKind.SAMPLES:
                prepared[number].append(
                    partial(_add_samples, samples.pack(SampleSet(_samples_in(data), part.name, part.step)))
                )
            else:
                prepared[number].append(partial(_attach, part, contents.pack(data), media_type_of(data)))
        prepared[number] += [partial(_add_media, inputs)] * bool(inputs)
    return prepared


def _samples_in(data: bytes) -> Samples:
    with said_of("The job's set of samples"):
        try:
            return msgspec.json.decode(data, type=Samples).check()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BadInputError(f"is not as the client writes it ({error})") from None


def _stage(part: FilePart, session: Session, run: Run, job: Source) -> None:
    attachments.stage(session, job, part.offset, part.data)


def _clear_the_stage(session: Session, run: Run, job: Source) -> None:
    attachments.unstage(session, job)


def _attach(
    part: FilePart, content: contents.Content, media_type: str | None, session: Session, run: Run, job: Source
) -> None:
    attachments.add(session, run, part.name, part.step, content, media_type, replaces=part.replaces)


def _add_samples(packed: samples.PackedSamples, session: Session, run: Run, job: Source) -> None:
    samples.add(session, run, packed, max(job.step, job.since), job)


def _add_media(inputs: Sequence[media.PackedMedium], session: Session, run: Run, job: Source) -> None:
    media.add(session, run, inputs)
