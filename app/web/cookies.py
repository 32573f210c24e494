"""The session cookie."""

from fastapi import Request, Response

from ..store.team.logins import SESSION_LIFETIME
from .replies import link

SESSION_COOKIE = "trainboard_session"


def with_session(request: Request, response: Response, secret: str | None) -> Response:
    """None takes the cookie away."""
    public_base = request.app.state.settings.public_base or ""
    response.set_cookie(
        SESSION_COOKIE,
        secret or "",
        max_age=int(SESSION_LIFETIME.total_seconds()) if secret else 0,
        path=link(request, "") or "/",
        secure=any(
            address.startswith("https")
            for address in (public_base, request.scope["scheme"], request.headers.get("origin", ""))
        ),
        httponly=True,
        samesite="lax",
    )
    return response
