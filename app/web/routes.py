"""Every router. Each is loaded when a request first gets as far as it, so a server starts with next to none."""

import threading
from importlib import import_module
from typing import NoReturn

import anyio
from anyio import to_thread
from fastapi import FastAPI
from starlette.routing import BaseRoute, Match, NoMatchFound
from starlette.types import Receive, Scope, Send

# A request tries them in this order, so those that are needed soonest and most often come first.
_MODULES = (
    "api.health",
    "assets",
    *("api.live", "api.upload", "api.series", "api.runs", "pages.revisions", "pages.history", "pages.run"),
    *("pages.comparison", "pages.login", "mlflow.routes", "mlflow.artifacts"),
    *(f"api.{name}" for name in ("findings", "checkpoints", "export", "files", "edits", "names", "comments")),
    *(f"api.{name}" for name in ("shares", "compare", "views", "projects", "samples", "system")),
    *(f"pages.{name}" for name in ("samples", "system", "code", "gallery", "reports", "shared", "projects")),
    *(f"pages.{name}" for name in ("sign_on", "account", "team", "storage")),
)
_FIRST_FOR_PEOPLE = "api.live"


class Unloaded(BaseRoute):
    """The app's last route. It stands for the routers that are not there yet, and goes when all are."""

    def __init__(self, app: FastAPI) -> None:
        self._router, self._left = app.router, list(_MODULES)
        self._loading = anyio.Lock()
        self._router.routes.append(self)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.FULL, {}

    def url_path_for(self, name: str, /, **path_params: object) -> NoReturn:
        raise NoMatchFound(name, path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        left, has_loaded = len(self._left), None
        async with self._loading:
            # Another request may have loaded just what this one needs.
            if len(self._left) == left > 0:
                has_loaded = self._left[0]
                await to_thread.run_sync(import_module, f".{has_loaded}", __package__)
                self._load_next()
        await self._router.app(scope, receive, send)
        if has_loaded == _FIRST_FOR_PEOPLE:
            threading.Thread(target=_prepare_pages, daemon=True).start()

    def load_all(self) -> None:
        while self._left:
            self._load_next()

    def _load_next(self) -> None:
        if self._left:
            self._router.include_router(import_module(f".{self._left[0]}", __package__).router)
            del self._left[0]
            self._router.routes.remove(self)
            self._router.routes += [self] if self._left else []


def _prepare_pages() -> None:
    """Whoever has just sent the first run is about to open its link."""
    from .assets import compress_plotly
    from .templates import compile_templates

    import_module(".pages.history", __package__)
    import_module(".pages.run", __package__)
    compile_templates()
    compress_plotly()
