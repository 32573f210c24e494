"""Projects, and who belongs to the private ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, case, col, delete, func, select, update

from ...domain.errors import BadInputError, ConflictError, ForbiddenError, NotFoundError
from ...domain.metrics import Choices
from ...domain.text import DEFAULT_PROJECT
from ..tables import OUTDATED, Account, Member, Project, Run
from ..visibility import caller_of, unrestricted
from . import accounts, shares


@dataclass(frozen=True)
class Overview:
    project: Project
    run_count: int
    # Of an open project: who uploaded to it, and so would expect to stay if it became private.
    members: Sequence[str]


def names(session: Session) -> list[str]:
    return sorted(session.exec(select(Project.name)), key=str.casefold)


def overviews(session: Session) -> list[Overview]:
    counts = dict(
        session.exec(
            select(Run.project_id, func.count()).where(col(Run.trashed_at).is_(None)).group_by(col(Run.project_id))
        ).all()
    )
    members = session.exec(select(Member.project_id, Account.name).join(Account).order_by(col(Account.key))).all()
    uploads = select(Run.project_id, Account.name).join(Account, col(Account.id) == Run.uploaded_by_id)
    uploaders = session.exec(uploads.distinct()).all()
    return [
        Overview(
            project,
            counts.get(project.id, 0),
            [name for owner, name in (members if project.is_private else uploaders) if owner == project.id],
        )
        for project in sorted(session.exec(select(Project)), key=lambda project: project.name.casefold())
    ]


def named(session: Session, name: str) -> Project | None:
    """None if there is none yet. One that the caller can't see is refused."""
    project = session.exec(select(Project).where(Project.name == _spelling(session, name))).first()
    if project is None and _spelling(session, name):
        raise ForbiddenError(f"You may not add to the project {name!r}; ask to be a member, or choose another project.")
    return project


def for_upload(session: Session, name: str) -> Project:
    """A new project is open to the team."""
    return named(session, name) or create(session, name, private=False)


def create(session: Session, name: str, *, private: bool) -> Project:
    if _spelling(session, name):
        raise ConflictError(f"A project named {name!r} exists; choose another name.")
    project = Project(name=name, created_by_id=caller_of(session).account_id)
    session.add(project)
    session.flush()
    if private:
        set_access(session, project.id, private=True, member_names=[])
    return project


def rename(session: Session, project: Project, name: str) -> None:
    if not caller_of(session).may_manage(project.created_by_id):
        raise ForbiddenError("Only the project's creator or an admin may rename it.")
    if DEFAULT_PROJECT in map(accounts.key_of, (project.name, name)):
        raise BadInputError(f"Uploads with no project go to {DEFAULT_PROJECT!r}, so that name stays where it is.")
    if _spelling(session, name) not in (None, project.name):
        raise ConflictError(f"A project named {name!r} exists; choose another name.")
    project.name = name


def set_access(session: Session, project_id: int, *, private: bool, member_names: Iterable[str]) -> None:
    caller, project = caller_of(session), with_id(session, project_id)
    if not caller.may_manage(project.created_by_id):
        raise ForbiddenError("Only the project's creator or an admin may change who sees it.")
    if private and accounts.key_of(project.name) == DEFAULT_PROJECT:
        raise BadInputError("Uploads with no project go to this one, so it stays open; create a private project.")
    member_ids = {accounts.get(session, name).id for name in member_names}
    if caller.account_id is not None and caller.account_id == project.created_by_id:
        member_ids.add(caller.account_id)
    session.exec(delete(Member).where(col(Member.project_id) == project.id))
    session.add_all(Member(project_id=project.id, account_id=member_id) for member_id in member_ids if private)
    project.is_private = private
    shares.end_those_out_of_sight(session)


def with_id(session: Session, project_id: int) -> Project:
    return _one(session, col(Project.id) == project_id)


def get(session: Session, name: str) -> Project:
    return _one(session, col(Project.name) == _spelling(session, name))


def set_choices(session: Session, project: Project, choices: Choices) -> dict[int, int]:
    """Its runs wait for a review from now on. Returns the revision of each by id, the newest first."""
    project.main_evaluation, project.directions = choices.main, dict(choices.directions)
    own = col(Run.project_id) == project.id
    waiting = case((col(Run.reviewed_with).is_not(None), OUTDATED))
    session.exec(update(Run).where(own).values(reviewed_with=waiting, revision=col(Run.revision) + 1))
    return dict(session.exec(select(Run.id, Run.revision).where(own).order_by(col(Run.id).desc())).all())


def _one(session: Session, condition: ColumnElement[bool]) -> Project:
    if (project := session.exec(select(Project).where(condition)).first()) is None:
        raise NotFoundError("There is no such project; the projects page lists them.")
    return project


def _spelling(session: Session, name: str) -> str | None:
    """That of the project with this name in any case, or a capital letter would publish a private project's run."""
    existing = session.exec(unrestricted(select(Project.name))).all()
    alike = (other for other in existing if accounts.key_of(other) == accounts.key_of(name))
    return name if name in existing else next(alike, None)
