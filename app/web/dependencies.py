"""What handlers ask for in their signatures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request
from sqlmodel import Session

from ..settings import Settings
from ..store import runs
from ..store.database import Database
from ..store.tables import Run


class Context:
    """A request's way to the store. Handlers open the session themselves, which keeps them on one thread."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.settings: Settings = request.app.state.settings
        self.database: Database = request.app.state.database

    @contextmanager
    def reading_run(self, run_id: str) -> Iterator[tuple[Session, Run]]:
        with self.database.reading() as session:
            yield session, runs.get(session, run_id)

    def url(self, path: str) -> str:
        """An address to hand out, as opposed to a link within a page."""
        return str(self.request.base_url).rstrip("/") + path


async def _context(request: Request) -> Context:
    return Context(request)


Ctx = Annotated[Context, Depends(_context)]
