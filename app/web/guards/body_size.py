"""How large a request may be."""

from starlette.requests import Request

from ...domain.errors import LimitError
from ...settings import Settings

# For all but uploads. Strangers can post to the login page, and such bodies are read into memory.
_SMALL_MB = 1
UPLOAD_PATHS = ("/runs", "/api/live")


def body_limit(request: Request) -> int:
    settings: Settings = request.app.state.settings
    return (settings.max_request_mb if _is_upload(request) else _SMALL_MB) * 2**20


def too_large(request: Request) -> LimitError:
    if not _is_upload(request):
        return LimitError(f"The request is over the limit of {_SMALL_MB} MB; only uploads may be larger.")
    return LimitError(
        f"The request is over the limit of {request.app.state.settings.max_request_mb} MB (TRAINBOARD_MAX_REQUEST_MB); "
        "send fewer files at once, and no weights."
    )


def _is_upload(request: Request) -> bool:
    return request.scope["path"].removeprefix(request.scope["root_path"]) in UPLOAD_PATHS
