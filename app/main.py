"""The application factory. Nothing happens at import."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI
from starlette.middleware.gzip import GZipMiddleware

from .settings import Settings
from .store.database import Database
from .store.migrate import migrate
from .web import assets, errors, request_log
from .web.api import comments, editing, export, health, names, runs, series, shares, upload
from .web.guards.middleware import Guard
from .web.pages import account, comparison, history, login, projects, reports, run, shared, team


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Database(settings, create=True)) as database:
            migrate(database)
            app.state.database = database
            assets.compress_in_background()
            yield

    app = FastAPI(
        title="Trainboard",
        version=version("trainboard"),
        summary="Upload trainer states, and read their curves back.",
        lifespan=lifespan,
        redirect_slashes=False,
        responses=errors.COMMON_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own documentation pages load from a CDN, and its telemetry could be switched on from outside.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.state.upload_turns = CapacityLimiter(upload.PARSED_AT_ONCE)
    request_log.hide_secrets()
    api = (series, runs, export, upload, editing, names, comments, shares, reports, health)
    pages = (history, run, comparison, shared, projects, login, account, team, assets)
    for module in (*api, *pages):
        app.include_router(module.router)
    errors.install(app)
    _describe_tokens(app)
    # The last one added is the outermost.
    app.add_middleware(GZipMiddleware, minimum_size=1000, compresslevel=1)
    app.add_middleware(Guard, settings=settings)
    return app


def _describe_tokens(app: FastAPI) -> None:
    """The guard is middleware, so FastAPI can't tell from the routes how one logs in."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}, {}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
