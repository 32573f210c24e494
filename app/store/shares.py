"""Read-only links for people without an account."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import Session, col, delete, select

from ..domain.access import Caller, Credential, Role
from ..domain.errors import ConflictError, ForbiddenError, NotFoundError
from .secrets import hash_of, new_secret
from .tables import Account, Run, SharedRun, ShareLink, now
from .visibility import caller_of


@dataclass(frozen=True)
class Share:
    id: int
    created_by: str
    expires_at: datetime
    may_revoke: bool


def create(session: Session, runs: Sequence[Run], lifetime: timedelta) -> tuple[Share, str]:
    """Also returns the link's secret, which can't be read again."""
    caller = caller_of(session)
    if caller.account_id is None or caller.name is None:
        raise ConflictError("With no account this server answers only its own machine; create one on the team page.")
    session.exec(delete(ShareLink).where(col(ShareLink.expires_at) <= now()))
    secret = new_secret()
    link = ShareLink(secret_hash=hash_of(secret), created_by_id=caller.account_id, expires_at=now() + lifetime)
    session.add(link)
    session.flush()
    session.add_all(SharedRun(share_id=link.id, run_id=run.id) for run in runs)
    return Share(link.id, caller.name, link.expires_at, may_revoke=True), secret


def of_run(session: Session, run: Run) -> list[Share]:
    caller = caller_of(session)
    links = select(ShareLink, Account.name).join(Account).join(SharedRun).order_by(col(ShareLink.id))
    return [
        Share(link.id, name, link.expires_at, caller.may_manage(link.created_by_id))
        for link, name in session.exec(links.where(SharedRun.run_id == run.id, ShareLink.expires_at > now()))
    ]


def revoke(session: Session, run: Run, share_id: int) -> None:
    share = next((share for share in of_run(session, run) if share.id == share_id), None)
    if share is None:
        raise NotFoundError(f"Run {run.public_id} has no share link {share_id}; it may have expired.")
    if not share.may_revoke:
        raise ForbiddenError("Only its maker or an admin may revoke a share link.")
    session.exec(delete(ShareLink).where(col(ShareLink.id) == share_id))


def caller_for(session: Session, secret: str) -> Caller:
    current = select(ShareLink.id, Account).join(Account).where(ShareLink.expires_at > now())
    found = session.exec(current.where(ShareLink.secret_hash == hash_of(secret))).first()
    if found is None:
        raise _ended()
    share_id, maker = found
    return Caller(Credential.SHARE_LINK, Role(maker.role), maker.id, share_id=share_id)


def shared_runs(session: Session) -> Sequence[Run]:
    """Those that the session's own link opens."""
    link = SharedRun.share_id == caller_of(session).share_id
    runs = session.exec(select(Run).join(SharedRun).where(link).order_by(col(Run.id))).all()
    if not runs:
        raise _ended()
    return runs


def _ended() -> NotFoundError:
    return NotFoundError("This link has expired or was revoked; ask whoever sent it for a new one.")
