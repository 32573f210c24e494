"""Store what each source said

A run's curve, tails, statistics and settings stay as they are. Its branches, logs, jobs and files become the sources
from which those would be derived again. The column codec is repeated here, since the application's may change.
"""

import hashlib
import json
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0007"
down_revision = "0006"

Row = dict[str, Any]
# By whether it is in the summary, and by name: the steps, values and positions of a metric.
Columns = dict[tuple[bool, str], list[Any]]

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime(timezone=True)
_CHUNK, _BLOCK, _PIECE = 8192, 128, 2**22
_KINDS = {"appended": ("lines", "log_history"), "sessions": ("events", "tensorboard"), "table": ("table", "csv")}
_JSON: Row = {"follows": None, "best": [None, None, None, 0], "joins": [], "saved_steps": [], "withheld": []}
_JSON |= {name: {} for name in ("logged_names", "results", "plan", "settings")}


def upgrade() -> None:
    connection = op.get_bind()
    _create_tables()
    op.execute("INSERT INTO track (id, run_id) SELECT id, run_id FROM branch")
    op.execute(
        "INSERT INTO entry_chunk (track_id, start, fingerprints) "
        "SELECT branch_id, start, fingerprints FROM fingerprint_chunk"
    )
    with op.batch_alter_table("chunk") as chunk:
        chunk.drop_constraint("fk_chunk_branch_id", type_="foreignkey")
        chunk.alter_column("branch_id", new_column_name="track_id")
    with op.batch_alter_table("chunk") as chunk:
        chunk.create_foreign_key("fk_chunk_track_id", "track", ["track_id"], ["id"], ondelete="CASCADE")
    with op.batch_alter_table("checkpoint") as checkpoint:
        checkpoint.add_column(sa.Column("source_id", _ID))
        checkpoint.add_column(sa.Column("is_abandoned", sa.Boolean(), server_default=sa.false(), nullable=False))

    converter = _Converter(connection)
    for run_id in connection.scalars(sa.text("SELECT id FROM run ORDER BY id")).all():
        converter.convert(run_id)

    for name in ("job", "original", "fingerprint_chunk", "branch"):
        op.drop_table(name)
    for table, rows in zip(_create_tables_anew(), (converter.jobs, converter.originals), strict=True):
        if rows:
            connection.execute(table.insert(), rows)
    for name in ("track", "original") if connection.dialect.name == "postgresql" else ():
        op.execute(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}")
    op.drop_index("ix_run_first_fingerprint", "run")
    for name, column in (("run", "first_fingerprint"), ("setting", "source"), ("checkpoint", "tail")):
        with op.batch_alter_table(name) as altered:
            altered.drop_column(column)


class _Converter:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, metadata = connection, sa.MetaData()
        metadata.reflect(connection)
        self._tables = metadata.tables
        self._last_id = connection.scalar(sa.text("SELECT max(id) FROM track")) or 0
        # The rows of the two tables that are made anew under their old names.
        self.jobs: list[Row] = []
        self.originals: list[Row] = []
        # The run that is being converted, and its sources by id.
        self._run: Row = {}
        self._sources: dict[int, Row] = {}

    def convert(self, run_id: int) -> None:
        (run,) = self._rows("run", id=run_id)
        branches, jobs = self._rows("branch", run_id=run_id), self._rows("job", run_id=run_id)
        files = self._rows("original", run_id=run_id)
        current = next(one for one in branches if one["number"] == 0)
        tails = sorted((one for one in branches if one["number"] > 0), key=lambda one: one["number"])
        self._run, self._sources = run, {}

        logs = {one["number"]: self._log(one, files, current) for one in branches if one["number"] < 0}
        kind = "loop" if jobs and not any(job["is_trainer"] for job in jobs) else "trainer"
        main = self._history(
            current, kind, files, is_mixed=bool(logs or json.loads(run["results"])), is_live=bool(jobs)
        )
        by_branch = {current["id"]: main} if main else {}
        for tail in (one for one in reversed(tails) if one["log_kind"] is None):
            # What came before a tail is on the curve, unless a later resume went further back.
            lender = next((one for one in reversed(by_branch.values()) if one["borrowed"] < tail["start"]), main)
            by_branch[tail["id"]] = self._tail(tail, kind, main, lender)
        head = main or next(iter(logs.values()), None)
        latest_job = None
        for job in sorted(jobs, key=lambda one: not one["is_superseded"]):
            latest_job = self._job(job, by_branch.get(job["branch_id"], main), current)
        self._notes(files, main, latest_job, logs, by_branch, head)

        self._insert("source", [self._serialised(source) for source in self._sources.values()])
        curve = {
            "run_id": run_id,
            "track_id": current["id"],
            "clock": current["clock"],
            "is_chosen": bool(main and tails),
        }
        curve |= {"head": json.dumps([main["id"], 0]) if main and main["entries"] else None}
        self._insert("curve", [curve | {"last_tail": tails[-1]["number"] if tails else 0}])
        for tail in tails:
            about = {"number": tail["number"], "track_id": tail["id"], "entries": tail["end"] - tail["start"]}
            about |= {"head": json.dumps([tail["id"], 0]) if tail["id"] in by_branch else None}
            self._insert("tail", [about | {"run_id": run_id, "resumed_at_step": tail["resumed_at_step"] or 0}])
        for number, anchor in ((None, head), *((tail["number"], by_branch.get(tail["id"])) for tail in tails)):
            table = self._tables["checkpoint"]
            saved = table.update().where(table.c.run_id == run_id, table.c.tail == number)
            self._connection.execute(saved.values(source_id=anchor and anchor["id"], is_abandoned=number is not None))

    def _history(self, current: Row, kind: str, files: list[Row], *, is_mixed: bool, is_live: bool) -> Row | None:
        """The entries that states and jobs gave. Points from other files were marked by a negative position."""
        if current["arguments"] is None and not current["end"]:
            return None
        run, track, step = self._run, current["id"], self._run["step"]
        if is_mixed or (is_live and current["clock"]):
            columns = {key: [one[found[2] >= 0] for one in found] for key, found in self._read(track).items()}
            if is_mixed:
                track = self._new_track()
                self._write(track, columns)
                table = self._tables["entry_chunk"]
                self._connection.execute(table.update().where(table.c.track_id == current["id"]).values(track_id=track))
            steps = _steps_of(columns, current["end"])
            step = int(steps.max(initial=0)) if is_mixed and len(steps) and not is_live else step
            if is_live and current["clock"]:
                self._write_times(track, np.interp(steps, *_unpacked(current["clock"])))
        last = [one for one in files if one["format"] in ("trainer_state", "log_history") and not _is_log(one)][-1:]
        return self._source(
            track,
            last[0]["format"] if last else "trainer_state",
            kind,
            **self._ends(track, current["end"]),
            name=last[0]["name"] if last else "",
            digest=last[0]["digest"] if last else None,
            origin=current["origin"],
            step=step,
            reach=step,
            is_whole=True,
            max_steps=run["max_steps"],
            epoch=run["epoch"],
            has_ended=run["status"] in ("finished", "stopped_early") and step == run["step"],
            best=[
                run["best_metric"],
                json.loads(run["best_checkpoint"] or "null"),
                run["best_step"],
                run["best_as_of"],
            ],
            saved_steps=json.loads(run["saved_steps"]),
            joins=json.loads(run["resumed_at"]),
            plan=_plan_of(current),
        )

    def _tail(self, tail: Row, kind: str, main: Row | None, lender: Row | None) -> Row:
        columns = self._read(tail["id"])
        step = max((int(steps.max()) for steps, _, _ in columns.values()), default=0)
        plan, borrowed = _plan_of(tail), tail["start"] if lender else 0
        ends = self._ends(tail["id"], tail["end"] - tail["start"] + borrowed)
        ends |= {"first_fingerprint": lender["first_fingerprint"]} if lender and borrowed else {}
        return self._source(
            tail["id"],
            main["format"] if main else "trainer_state",
            kind,
            **ends,
            origin=tail["origin"],
            lender_id=lender["id"] if lender and borrowed else None,
            borrowed=borrowed,
            step=step,
            reach=tail["resumed_at_step"],
            max_steps=plan["max_steps"] if type(plan.get("max_steps")) is int and plan["max_steps"] > 0 else None,
            has_ended=any(in_summary for in_summary, _ in columns),
            plan=plan,
        )

    def _log(self, branch: Row, files: list[Row], current: Row) -> Row:
        """A log was stored in the order of logging, with its closing summary among the curves."""
        kind, usual_format = _KINDS[branch["log_kind"]]
        file = next((one for one in files if one["digest"] == f"log {branch['number']}"), {})
        logged, length = {name: found for (_, name), found in self._read(branch["id"]).items()}, branch["end"]

        def latest(*names: str) -> Any:
            marks = np.full(length, -1)
            for name in (name for name in names if name in logged):
                marks[logged[name][2]] = logged[name][2]
            return np.maximum.accumulate(marks)

        closing = latest("train_runtime") > latest("loss", "grad_norm", "learning_rate")
        closing &= len(logged.get("train_runtime", [()])[0]) < length / 2
        columns: Columns = {}
        for name, found in logged.items():
            columns[True, name] = [one[closing[found[2]]] for one in found]
            curve = [one[~closing[found[2]]] for one in found]
            columns[False, name] = [one[np.argsort(curve[0], kind="stable")] for one in curve]
        self._write(branch["id"], columns)
        started_at, steps = None, _steps_of(columns, length)
        if branch["clock"]:
            seconds = _unpacked(branch["clock"])[1]
            began = seconds[0] if kind == "events" else 0
            started_at = datetime.fromtimestamp(began, UTC) if 0 < began < 1e11 else None
            self._write_times(
                branch["id"], np.interp(np.arange(length), np.linspace(0, length - 1, len(seconds)), seconds) - began
            )
        resumed = logged["loss"][2][1:][np.diff(logged["loss"][0]) < 0] if "loss" in logged else []
        step = int(steps[resumed[-1] if len(resumed) else 0 :].max())
        return self._source(
            branch["id"],
            file.get("format", usual_format),
            kind,
            **self._ends(branch["id"], length, branch["may_be_cut"]),
            name=file.get("name", ""),
            origin=current["origin"],
            started_at=started_at,
            step=step,
            reach=min(step, self._run["step"]),
            is_whole=step <= self._run["step"],
            max_steps=json.loads(branch["arguments"] or "{}").get("max_steps"),
            epoch=self._run["epoch"],
            has_ended=bool(closing[-1]),
            best=[None, json.loads(self._run["best_checkpoint"] or "null"), None, 0],
        )

    def _job(self, job: Row, lender: Row | None, current: Row) -> Row:
        """All that it logged so far is in its branch, so its own track takes only what it logs from now on."""
        run, is_latest = self._run, not job["is_superseded"]
        position = job["position"] if lender else 0
        step = run["step"] if is_latest else 0
        source = self._source(
            self._new_track(),
            "job",
            "trainer" if job["is_trainer"] else "loop",
            entries=position,
            first_fingerprint=lender["first_fingerprint"] if lender and position else None,
            last_fingerprint=job["fingerprint"] if position else None,
            lender_id=lender["id"] if lender and position else None,
            borrowed=position,
            origin=current["origin"],
            place=job["place"],
            started_at=_aware(job["started_at"]),
            told_at=_aware(run["updated_at"]),
            life=job["ending"] or ("running" if is_latest and run["status"] == "running" else "lost"),
            step=step,
            reach=step,
            is_whole=is_latest,
            max_steps=run["max_steps"],
        )
        kept = {name: job[name] for name in ("key", "outcome", "batches", "is_closed", "clock_offset")}
        self.jobs.append(kept | {"source_id": source["id"]})
        return source

    def _notes(
        self,
        files: list[Row],
        main: Row | None,
        job: Row | None,
        logs: dict[int, Row],
        histories: dict[int, Row],
        head: Row | None,
    ) -> None:
        """Settings and results were merged by format, so the last file of each format gets them."""
        about = {
            "anchor_id": head and head["id"],
            "origin": self._rows("branch", run_id=self._run["id"], number=0)[0]["origin"],
        }
        last: dict[str, Row] = {"job": job} if job else {}
        for file in files:
            if _is_log(file):
                source = logs.get(int(file["digest"].split()[1]))
            elif file["format"] in ("trainer_state", "log_history"):
                same = (one for one in histories.values() if one["last_fingerprint"] == file["last_fingerprint"])
                source = next(same, main)
            else:
                source = self._source(
                    self._new_track(), file["format"], "note", name=file["name"], digest=file["digest"], **about
                )
                last[file["format"]] = source
            kept = {name: file[name] for name in ("id", "run_id", "name", "format", "size")}
            kept |= {"uploaded_at": _aware(file["uploaded_at"]), "sha256": self._keep_content(file["id"])}
            self.originals.append(kept | {"source_id": source and source["id"]})
        told: defaultdict[tuple[str, str], Row] = defaultdict(dict)
        for setting in self._rows("setting", run_id=self._run["id"]):
            field = "plan" if setting["source"] == "trainer_state" else "settings"
            told[setting["source"], field][setting["name"]] = json.loads(setting["value"] or "null")
        told["results", "results"] = json.loads(self._run["results"])
        last |= {"trainer_state": main} if main else {}
        for (name, field), values in (item for item in told.items() if item[1]):
            source = last.get(name) or self._source(self._new_track(), name, "note", **about)
            source[field] = values

    def _source(self, track: int, format_name: str, kind: str, **fields: Any) -> Row:
        run = self._run
        source = dict.fromkeys(self._tables["source"].c.keys()) | _JSON
        source |= dict.fromkeys(("may_be_cut", "is_whole", "has_ended"), False)
        source |= dict.fromkeys(("borrowed", "since", "step", "restored"), 0)
        source |= {"id": track, "run_id": run["id"], "format": format_name, "kind": kind, "name": ""}
        source |= {"sender_id": run["uploaded_by_id"], "told_at": _aware(run["created_at"])} | fields
        self._sources[track] = source
        return source

    def _serialised(self, source: Row) -> Row:
        return source | {name: json.dumps(source[name]) for name in _JSON if source[name] is not None}

    def _ends(self, track: int, length: int, may_be_cut: bool = False) -> Row:
        stored = np.frombuffer(
            b"".join(row["fingerprints"] for row in self._rows("entry_chunk", track_id=track)), "<i8"
        )
        first, last = (int(stored[0]), int(stored[-1 - may_be_cut])) if len(stored) else (None, None)
        return {"entries": length, "first_fingerprint": first, "last_fingerprint": last, "may_be_cut": may_be_cut}

    def _keep_content(self, original_id: int) -> str:
        table, pieces, digest = self._tables["original"], list[Row](), hashlib.sha256()
        packed = self._connection.scalar(sa.select(table.c.data).where(table.c.id == original_id))
        content = memoryview(zstandard.decompress(packed))
        for start in range(0, len(content), _PIECE):
            digest.update(content[start : start + _PIECE])
            pieces.append({"number": len(pieces), "data": _compressed(content[start : start + _PIECE], level=1)})
        if not self._rows("file_piece", sha256=digest.hexdigest(), number=0):
            self._insert("file_piece", [piece | {"sha256": digest.hexdigest()} for piece in pieces])
        return digest.hexdigest()

    def _read(self, track: int) -> Columns:
        parts = defaultdict(list)
        for row in self._rows("chunk", track_id=track):
            positions = np.frombuffer(zstandard.decompress(row["positions"]), "<i8").cumsum()
            parts[row["in_summary"], row["metric"]].append((*_unpacked(row["points"]), positions))
        return {key: list(map(np.concatenate, zip(*found, strict=True))) for key, found in parts.items()}

    def _write(self, track: int, columns: Columns) -> None:
        table = self._tables["chunk"]
        self._connection.execute(table.delete().where(table.c.track_id == track))
        for (in_summary, name), found in columns.items():
            about = {"track_id": track, "in_summary": in_summary, "metric": name}
            ranks = range(0, len(found[0]), _CHUNK)
            self._insert(
                "chunk", [about | _chunk(rank, *(one[rank : rank + _CHUNK] for one in found)) for rank in ranks]
            )

    def _write_times(self, track: int, times: Any) -> None:
        table = self._tables["entry_chunk"]
        for start in range(0, len(times), _CHUNK):
            packed = _compressed(_byte_planes(times[start : start + _CHUNK]))
            self._connection.execute(
                table.update().where(table.c.track_id == track, table.c.start == start).values(times=packed)
            )

    def _new_track(self) -> int:
        self._last_id += 1
        self._insert("track", [{"id": self._last_id, "run_id": self._run["id"]}])
        return self._last_id

    def _rows(self, name: str, **equal: Any) -> list[Row]:
        table = self._tables[name]
        query = sa.select(*(column for column in table.c if column.name != "data")).filter_by(**equal)
        return [dict(row) for row in self._connection.execute(query.order_by(*table.primary_key)).mappings()]

    def _insert(self, name: str, rows: list[Row]) -> None:
        if rows:
            self._connection.execute(self._tables[name].insert(), rows)


def _is_log(file: Row) -> bool:
    return bool(file["digest"] and file["digest"].startswith("log "))


def _plan_of(branch: Row) -> Row:
    return {
        name: value for name, value in json.loads(branch["arguments"] or "{}").items() if not name.startswith("given ")
    }


def _aware(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _steps_of(columns: Columns, length: int) -> Any:
    steps = np.zeros(length, np.int64)
    for own_steps, _, positions in columns.values():
        steps[positions] = own_steps
    return steps


def _unpacked(blob: bytes) -> tuple[Any, Any]:
    data = zstandard.decompress(blob)
    planes = np.frombuffer(data[len(data) // 2 :], np.uint8).reshape(8, -1)
    return np.frombuffer(data[: len(data) // 2], "<i8").cumsum(), np.frombuffer(planes.T.tobytes(), "<f8")


def _chunk(rank: int, steps: Any, values: Any, positions: Any) -> Row:
    outline = {0, len(values) - 1}
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        finite = np.isfinite(block)
        ends = np.where(finite, block, np.inf).argmin(), np.where(finite, block, -np.inf).argmax(), finite.argmin()
        outline |= {start + int(index) for index in ends}
    kept = np.array(sorted(outline))
    return {
        "rank": rank,
        "count": len(steps),
        "first_step": int(steps[0]),
        "last_step": int(steps[-1]),
        "all_finite": bool(np.isfinite(values).all()),
        "outline": np.column_stack((kept + rank, steps[kept], values[kept].view(np.int64))).astype("<i8").tobytes(),
        "points": _compressed(np.diff(steps, prepend=0).astype("<i8").tobytes() + _byte_planes(values)),
        "positions": _compressed(np.diff(positions, prepend=0).astype("<i8").tobytes()),
    }


def _byte_planes(values: Any) -> bytes:
    return bytes(values.astype("<f8").view(np.uint8).reshape(-1, 8).T.tobytes())


def _compressed(data: bytes | memoryview, level: int = 3) -> bytes:
    return zstandard.ZstdCompressor(level=level, write_checksum=True).compress(data)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _owned_by(name: str, target: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, _ID, sa.ForeignKey(target, ondelete="CASCADE"), nullable=False, **options)


def _refers_to(name: str, target: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, _ID, sa.ForeignKey(target, ondelete="SET NULL"), **options)


def _create_tables() -> None:
    op.create_table("track", _required("id", _ID, primary_key=True), _owned_by("run_id", "run.id", index=True))
    op.create_table(
        "source",
        _owned_by("id", "track.id", primary_key=True, autoincrement=False),
        _owned_by("run_id", "run.id", index=True),
        _refers_to("sender_id", "account.id"),
        *(_required(name, sa.String()) for name in ("format", "kind", "name")),
        *(sa.Column(name, sa.String(), index=True) for name in ("digest", "origin", "place")),
        sa.Column("life", sa.String()),
        sa.Column("started_at", _TIME),
        _required("told_at", _TIME),
        sa.Column("first_fingerprint", sa.BigInteger(), index=True),
        *(sa.Column(name, sa.BigInteger()) for name in ("entries", "last_fingerprint", "proof_length", "reach")),
        *(sa.Column(name, sa.BigInteger()) for name in ("max_steps", "resume_step")),
        *(sa.Column(name, _ID) for name in ("lender_id", "anchor_id")),
        *(_required(name, sa.BigInteger()) for name in ("borrowed", "since", "step", "restored")),
        *(_required(name, sa.Boolean()) for name in ("may_be_cut", "is_whole", "has_ended")),
        sa.Column("epoch", sa.Double()),
        *(sa.Column(name, sa.Text(), nullable=name == "follows") for name in _JSON),
    )
    op.create_table(
        "curve",
        _owned_by("run_id", "run.id", primary_key=True, autoincrement=False),
        _owned_by("track_id", "track.id", index=True),
        sa.Column("head", sa.Text()),
        _required("is_chosen", sa.Boolean()),
        _required("last_tail", sa.Integer()),
        sa.Column("clock", sa.LargeBinary()),
    )
    op.create_table(
        "tail",
        _owned_by("run_id", "run.id", primary_key=True),
        _required("number", sa.Integer(), primary_key=True),
        _owned_by("track_id", "track.id", index=True),
        sa.Column("head", sa.Text()),
        _required("resumed_at_step", sa.BigInteger()),
        _required("entries", sa.BigInteger()),
    )
    op.create_table(
        "entry_chunk",
        _owned_by("track_id", "track.id", primary_key=True),
        _required("start", sa.BigInteger(), primary_key=True),
        _required("fingerprints", sa.LargeBinary()),
        sa.Column("times", sa.LargeBinary()),
    )
    op.create_table(
        "tombstone",
        _required("id", _ID, primary_key=True),
        _required("origin", sa.String(), index=True),
        _required("entries", sa.BigInteger()),
        _required("fingerprint", sa.BigInteger()),
    )
    op.create_table(
        "file_piece",
        _required("sha256", sa.String(), primary_key=True),
        _required("number", sa.Integer(), primary_key=True),
        _required("data", sa.LargeBinary()),
    )


def _create_tables_anew() -> tuple[sa.Table, sa.Table]:
    job = op.create_table(
        "job",
        _required("key", sa.String(), primary_key=True),
        _refers_to("source_id", "source.id", index=True),
        _required("outcome", sa.String()),
        _required("batches", sa.BigInteger()),
        _required("is_closed", sa.Boolean()),
        _required("clock_offset", sa.Double()),
    )
    original = op.create_table(
        "original",
        _required("id", _ID, primary_key=True),
        _owned_by("run_id", "run.id", index=True),
        _refers_to("source_id", "source.id", index=True),
        _required("name", sa.String()),
        _required("format", sa.String()),
        _required("size", sa.BigInteger()),
        _required("sha256", sa.String(), index=True),
        _required("uploaded_at", _TIME),
        sqlite_autoincrement=True,
    )
    return job, original
