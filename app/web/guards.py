"""Who gets in. It is middleware, so that it holds for every route and however the server was started."""

import re
from ipaddress import IPv6Address, ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..domain.errors import ForbiddenError, TrainboardError
from ..settings import Settings
from .errors import reply_to, too_large

_HEADERS = {
    # plotly writes style attributes, and exports images through data and blob addresses.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_FORWARDING_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|.*-(client|connecting)-ip")
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        request = Request(scope)
        refusal = self._refusal(request)
        await (self._app if refusal is None else reply_to(request, refusal))(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> TrainboardError | None:
        path = request.scope["path"]
        exempt = path == "/healthz" or path.startswith("/static/")
        if not exempt and (self._settings.public_url or not _is_from_this_machine(request)):
            return ForbiddenError(
                "This server has no accounts, so it answers only its own machine, at a loopback address, with no "
                "proxy and no TRAINBOARD_PUBLIC_URL; from elsewhere, use a tunnel: ssh -L 8000:127.0.0.1:8000 HOST."
            )
        if request.method not in _SAFE_METHODS and _is_from_another_origin(request):
            return ForbiddenError("A page of another origin may not change anything here; use Trainboard's own pages.")
        # The library's limit counts the bytes as they stream, but would answer a declared length in plain text.
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > self._settings.max_request_bytes:
            return too_large(self._settings)
        return None


def _is_from_this_machine(request: Request) -> bool:
    """The Host counts too, or a web page could reach the server by pointing its own name at 127.0.0.1."""
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    return (
        request.client is not None
        and _is_loopback(request.client.host)
        and host is not None
        and (host["name"] == "localhost" or _is_loopback(host["name"] or host["v6"]))
        and not any(_FORWARDING_HEADER.fullmatch(name) for name in request.headers)
    )


def _is_loopback(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return (address.ipv4_mapped or address).is_loopback if isinstance(address, IPv6Address) else address.is_loopback


def _is_from_another_origin(request: Request) -> bool:
    """Programs send neither header, and a browser lets no page forge them."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    origin = request.headers.get("origin")
    return origin is not None and origin.lower() != f"{request.scope['scheme']}://{request.headers.get('host')}".lower()
