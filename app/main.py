"""The application factory. Nothing happens at import."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.gzip import GZipMiddleware

from .settings import Settings
from .store.database import Database
from .store.migrate import migrate
from .web import assets, errors
from .web.api import export, health, runs, series, upload
from .web.guards import Guard
from .web.pages import history, run


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Database(settings)) as database:
            migrate(database)
            app.state.database = database
            assets.compress_in_background()
            yield

    app = FastAPI(
        title="Trainboard",
        version=version("trainboard"),
        summary="Upload trainer states, and read their curves back.",
        lifespan=lifespan,
        responses=errors.COMMON_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own documentation pages load from a CDN, and its telemetry could be switched on from outside.
        docs_url=None,
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.state.upload_turns = CapacityLimiter(upload.PARSED_AT_ONCE)
    for module in (series, runs, export, upload, health, history, run, assets):
        app.include_router(module.router)
    errors.install(app)
    # The last one added is the outermost.
    app.add_middleware(GZipMiddleware, minimum_size=1000, compresslevel=1)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=settings.max_request_bytes)
    app.add_middleware(Guard, settings=settings)
    return app
