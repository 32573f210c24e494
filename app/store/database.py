"""Connections and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, event, make_url
from sqlmodel import Session, create_engine

from ..settings import Settings

_BUSY_TIMEOUT_SECONDS = 60
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "journal_size_limit=4194304")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url_of(settings)
        self._engine = create_engine(self.url, connect_args={"timeout": _BUSY_TIMEOUT_SECONDS}, max_overflow=-1)
        event.listen(self._engine, "connect", _configure_sqlite)
        event.listen(self._engine, "begin", _begin_sqlite)
        self._writer = self._engine.execution_options(writing=True)
        # Threads queue here in turn, rather than poll SQLite's lock.
        self._write_lock = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """One consistent view, which no writer blocks."""
        with Session(self._engine) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Commits on leaving, or rolls everything back."""
        with self._write_lock, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def close(self) -> None:
        self._engine.dispose()


def _url_of(settings: Settings) -> URL:
    if settings.database_url:
        return make_url(settings.database_url)
    directory = settings.data_dir.expanduser().absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = Path(directory, "trainboard.db")
    # SQLite gives its side files the same mode, so the data is private even in a folder that is not.
    if not path.exists():
        path.touch(mode=0o600)
    return URL.create("sqlite", database=str(path))


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # The driver's own transaction handling leaves out reads and schema changes.
    connection.isolation_level = None
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads before it asks for the write lock fails at once if another has written since.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")
