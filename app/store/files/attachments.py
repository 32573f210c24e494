"""The files that a run's jobs logged."""

from collections.abc import Sequence

from sqlmodel import Session, col, delete, select

from ...domain.errors import NotFoundError
from ...domain.media import media_type_of
from ...domain.sources import Source
from ..tables import Attachment, Run, StagedPart
from . import contents


def of_run(session: Session, run: Run) -> Sequence[Attachment]:
    """By name, then by step, then as they came."""
    order = (col(Attachment.name), col(Attachment.step).nulls_first(), col(Attachment.id))
    return session.exec(select(Attachment).where(Attachment.run_id == run.id).order_by(*order)).all()


def get(session: Session, run: Run, attachment_id: int) -> Attachment:
    attachment = session.get(Attachment, attachment_id)
    if attachment is None or attachment.run_id != run.id:
        raise NotFoundError(f"Run {run.public_id} has no attachment {attachment_id}; its `attachments` lists them.")
    return attachment


def add(session: Session, run: Run, name: str, step: int | None, data: bytes, *, replaces: bool) -> None:
    """Another content under the same name and step is kept beside the first, unless it `replaces` that."""
    content = contents.pack(data)
    alike = session.exec(select(Attachment).filter_by(run_id=run.id, name=name, step=step)).all()
    if any(one.sha256 == content.sha256 for one in alike):
        return
    contents.keep(session, content)
    kind = media_type_of(data)
    session.add(Attachment(run_id=run.id, name=name, step=step, size=len(data), sha256=content.sha256, media_type=kind))
    for earlier in alike if replaces else ():
        session.delete(earlier)
        contents.release(session, [earlier.sha256])


def stage(session: Session, job: Source, offset: int, data: bytes) -> None:
    """A job sends one file at a time, so a new beginning ends what came before."""
    session.exec(delete(StagedPart).where(col(StagedPart.source_id) == job.id, col(StagedPart.offset) >= offset))
    session.add(StagedPart(source_id=job.id, offset=offset, data=data))


def take_staged(session: Session, job: Source) -> bytes:
    own = col(StagedPart.source_id) == job.id
    data = b"".join(session.exec(select(StagedPart.data).where(own).order_by(col(StagedPart.offset))))
    session.exec(delete(StagedPart).where(own))
    return data
