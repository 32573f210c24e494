"""Large histories: a thousand uploaded runs, and copies of their rows."""

import json
import random
from contextlib import closing

import httpx
from sqlalchemy import ColumnElement, String, cast, func, select

from trainboard.domain.access import OWNER
from trainboard.settings import Settings
from trainboard.store.database import Database
from trainboard.store.tables import metadata

from .states import trainer_state

UPLOADED = 1000
_PER_REQUEST = 250
_COPIED = ("run", "tag", "setting", "metric", "finding", "track", "source", "curve", "original", "entry_chunk", "chunk")


def sweep_member(steps: int, seed: int) -> tuple[str, tuple[str, bytes]]:
    rng = random.Random(seed)
    state = json.loads(trainer_state(steps, seed, evaluate_every=steps // 10))
    state["trial_params"] = {
        "learning_rate": rng.choice([1e-5, 3e-5, 1e-4, 3e-4]),
        "dropout": rng.random(),
        "seed": seed,
    }
    return "file", (f"run-{seed}/trainer_state.json", json.dumps(state).encode())


def upload_sweep(client: httpx.Client) -> None:
    for first in range(0, UPLOADED, _PER_REQUEST):
        files = [sweep_member(100, seed) for seed in range(first, first + _PER_REQUEST)]
        client.post(
            "/runs", files=files, data={"tags": "ocr" if first // _PER_REQUEST % 2 else "speech"}
        ).raise_for_status()


def multiply(settings: Settings, copies: int) -> None:
    """Adds copies of the first thousand runs with all that they hold, since uploading 100,000 takes half an hour."""
    with closing(Database(settings)) as database, database.writing(OWNER) as session:
        connection, tables = session.connection(), [metadata.tables[name] for name in _COPIED]
        numbered = [table for table in tables if "id" in table.c and not table.c.id.foreign_keys]
        for _ in range(copies):
            # Each of the first runs has one source and one file, numbered as it is.
            shift = max(connection.scalar(select(func.max(table.c.id))) or 0 for table in numbered)
            for table in tables:
                keys = [table.c[name] for name in ("id", "run_id", "track_id", "source_id") if name in table.c]
                columns: dict[str, ColumnElement[object]] = {column.name: column for column in table.c}
                columns |= {key.name: key + shift for key in keys}
                if table.name == "run":
                    columns["public_id"] = "copy" + cast(table.c.id + shift, String)
                if table.name == "source":
                    columns["first_fingerprint"] = table.c.id + shift
                if table.name == "curve":
                    columns["head"] = "[" + cast(table.c.track_id + shift, String) + ", 0]"
                connection.execute(
                    table.insert().from_select(list(columns), select(*columns.values()).where(keys[0] <= UPLOADED))
                )
        if connection.dialect.name == "postgresql":
            for table in numbered:
                connection.execute(
                    select(func.setval(func.pg_get_serial_sequence(table.name, "id"), func.max(table.c.id)))
                )
            # What autovacuum would have done while the history grew.
            connection.exec_driver_sql("ANALYZE")
