"""Each project's webhook. Its address is a secret, so only admins set it and nobody reads it back."""

from urllib.parse import urlsplit

from sqlmodel import Session, select

from ...domain.errors import ForbiddenError, NotFoundError
from ..tables import Project, Webhook
from ..visibility import caller_of


def set_address(session: Session, project_id: int, address: str, link_base: str) -> None:
    """An empty address turns it off."""
    if session.exec(select(Project.id).where(Project.id == project_id)).first() is None:
        raise NotFoundError("There is no such project; the projects page lists them.")
    if not caller_of(session).is_admin:
        raise ForbiddenError("Only an admin may set a webhook.")
    if address:
        session.merge(Webhook(project_id=project_id, address=address, link_base=link_base, last_result=""))
    elif old := session.get(Webhook, project_id):
        session.delete(old)


def summaries(session: Session) -> dict[int, tuple[str, str]]:
    """By project, for admins: the receiver's host, and how the last call went."""
    found = session.exec(select(Webhook)) if caller_of(session).is_admin else ()
    return {one.project_id: (urlsplit(one.address).hostname or "", one.last_result) for one in found}
