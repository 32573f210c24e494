"""API tokens."""

from collections.abc import Sequence

from sqlmodel import Session, col, select, update

from ...domain.access import Caller, Credential, Role
from ...domain.errors import ConflictError, ForbiddenError, NotFoundError
from ..tables import Account, ApiToken, now
from .secrets import hash_of, new_secret


def create(session: Session, account: Account, name: str, *, upload_only: bool) -> str:
    """Returns the token, which can't be read again."""
    if account.is_disabled:
        raise ConflictError(f"The account {account.name} is disabled; enable it first.")
    if upload_only and account.role == Role.VIEWER:
        raise ForbiddenError(f"{account.name} is a viewer and may not upload; ask an admin for the editor role.")
    secret = new_secret("tb_")
    session.add(ApiToken(secret_hash=hash_of(secret), account_id=account.id, name=name, is_upload_only=upload_only))
    return secret


def of_account(session: Session, account: Account) -> Sequence[ApiToken]:
    return session.exec(select(ApiToken).where(ApiToken.account_id == account.id).order_by(col(ApiToken.id))).all()


def revoke(session: Session, account: Account, token_id: int) -> None:
    token = next((token for token in of_account(session, account) if token.id == token_id), None)
    if token is None:
        raise NotFoundError(f"{account.name} has no token {token_id}; it may have been revoked already.")
    session.delete(token)


def find(session: Session, secret: str) -> tuple[Caller, ApiToken] | None:
    found = session.exec(
        select(Account, ApiToken).join(ApiToken).where(ApiToken.secret_hash == hash_of(secret))
    ).first()
    if found is None:
        return None
    account, token = found
    credential = Credential.UPLOAD_TOKEN if token.is_upload_only else Credential.TOKEN
    return Caller(credential, Role(account.role), account.id, account.name), token


def note_use(session: Session, token_id: int) -> None:
    session.exec(update(ApiToken).where(col(ApiToken.id) == token_id).values(last_used_at=now()))
