"""Storing sources, reading them back, and finding the runs whose sources a newcomer may be related to."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Integer, LargeBinary, Row, bindparam, case, cast, func, or_, select
from sqlmodel import Session, col
from sqlmodel import select as select_rows

from ...domain.environment import Failure
from ...domain.errors import ForbiddenError, GoneError
from ...domain.logs import Log
from ...domain.runs import Status
from ...domain.sources import Bookmark, Kind, Life, Source, TrainersBest
from ..database import batches
from ..series.logs import FINGERPRINT_BYTES, StoredLog, packed_fingerprint
from ..tables import EntryChunk, Job, Run, Tombstone, metadata

# Plain rows, from statements that are built once: a live job's source is read and changed every second.
_table, _tracks = metadata.tables["source"], metadata.tables["track"]
_source = _table.c
_FIELDS = [field.name for field in fields(Source) if field.name in _source]
_OF_RUNS = select(_table).where(_source.run_id.in_(bindparam("runs", expanding=True))).order_by(_source.id)
_BY_ID = select(_table).where(_source.id == bindparam("source"))
_JOB_AND_RUN = select_rows(Job, Run).where(
    col(Job.key) == bindparam("key"), _source.id == Job.source_id, _source.run_id == Run.id
)
_IS_SOURCE = select(_source.id).where(_source.id == bindparam("source"))
_UPDATE = _table.update().where(_source.id == bindparam("source"))
_OTHERS_REACH = select(func.max(_source.reach)).where(
    _source.run_id == bindparam("run"), _source.id != bindparam("own")
)
_WHOLE_ENTRIES = _source.entries - cast(_source.may_be_cut, Integer)


def of_runs(session: Session, run_ids: Sequence[int]) -> dict[int, dict[int, Source]]:
    """By run, then by id, in the order in which they came. Their logs are read when they are used."""
    found: dict[int, dict[int, Source]] = {run_id: {} for run_id in run_ids}
    for batch in batches(run_ids):
        for row in session.connection().execute(_OF_RUNS, {"runs": list(batch)}).all():
            found[row.run_id][row.id] = _source_of(session, row, found[row.run_id])
    return found


def of_run(session: Session, run: Run) -> dict[int, Source]:
    return of_runs(session, [run.id])[run.id]


def of_job(session: Session, key: str) -> tuple[Job, Run, Source, int] | None:
    """With the fingerprint of the job's last entry. Only the length of its source's log can be used."""
    if (found := session.exec(_JOB_AND_RUN, params={"key": key}).first()) is None:
        if (job := session.get(Job, key)) is None:
            return None
        if job.source_id is None:
            raise GoneError("This job's run was deleted for good, so nothing more of it is stored.")
        raise ForbiddenError("You may no longer add to this job's run; ask to be a member of its project.")
    job, run = found
    row = session.connection().execute(_BY_ID, {"source": job.source_id}).one()
    return job, run, _source_of(session, row, {}), row.last_fingerprint or 0


def new_track(session: Session, run: Run) -> int:
    return int(session.connection().execute(_tracks.insert().returning(_tracks.c.id), {"run_id": run.id}).scalar_one())


def drop_track(session: Session, track_id: int) -> None:
    session.flush()
    session.connection().execute(_tracks.delete().where(_tracks.c.id == track_id))


def save(session: Session, run: Run, source: Source) -> None:
    """A source that has no id gets one. Its entries are stored apart, by `series.logs`."""
    log, is_new = source.log, not source.id
    source.id = source.id or new_track(session, run)
    row: dict[str, Any] = {name: getattr(source, name) for name in _FIELDS} | {
        "run_id": run.id,
        "entries": None if log is None else len(log),
        "first_fingerprint": int(log.fingerprints[0]) if log else None,
        "last_fingerprint": int(log.fingerprints[-1 - source.may_be_cut]) if log else None,
    }
    session.connection().execute(*((_table.insert(), row) if is_new else (_UPDATE, row | {"source": source.id})))


def change(session: Session, source: Source, **values: Any) -> None:
    """Sets fields of a stored source, and columns that describe its log."""
    changed = {name: value for name, value in values.items() if name not in _FIELDS or getattr(source, name) != value}
    vars(source).update({name: value for name, value in changed.items() if name in _FIELDS})
    if changed:
        session.connection().execute(_UPDATE, changed | {"source": source.id})


def is_source(session: Session, track_id: int) -> bool:
    """Whether the track is a source's own, which must stay as the source said it."""
    return session.connection().scalar(_IS_SOURCE, {"source": track_id}) is not None


def reach_of_others(session: Session, run: Run, source: Source) -> int:
    """The last step at which another source is on the run's curve, or -1."""
    reach = session.connection().scalar(_OTHERS_REACH, {"run": run.id, "own": source.id})
    return -1 if reach is None else int(reach)


def runs_with_entries_of(session: Session, source: Source) -> set[int]:
    """The runs with a log that holds this one, that it continues, or that shares its proof of a common past.

    A sweep with one seed has hundreds of runs with one first entry, so single fingerprints are compared in SQL.
    """
    if not source.log:
        return set()
    own = source.log.fingerprints
    opens_alike = _source.first_fingerprint == int(own[0])
    is_closed_earlier = _source.has_ended & (_source.step < source.step)
    known = select(_source.run_id, _WHOLE_ENTRIES, _source.last_fingerprint, is_closed_earlier).where(opens_alike)
    ends = session.connection().execute(known).all()
    found = {run_id for run_id, length, last, _ in ends if 0 < length <= len(own) and own[length - 1] == last}
    if found.issuperset(run_id for run_id, *_ in ends):
        return found
    start, stored = col(EntryChunk.start), col(EntryChunk.fingerprints)

    def has(length: int) -> ColumnElement[bool]:
        offset = cast((length - 1 - start) * FINGERPRINT_BYTES + 1, Integer)
        is_same = func.substr(stored, offset, FINGERPRINT_BYTES, type_=LargeBinary) == packed_fingerprint(
            own[length - 1]
        )
        return case(((start < length) & (start + func.length(stored) // FINGERPRINT_BYTES >= length), is_same))

    lengths = {len(own) - source.may_be_cut, source.proof_length or len(own)}
    # A fork has all of a finished log but its closing summary.
    lengths |= {int(series.positions[0]) or 1 for series in source.log.summaries.values()}
    lengths.update(
        sorted({length - 1 for _, length, _, is_closed in ends if is_closed and 1 < length <= len(own)})[:20]
    )
    holders = select(_source.run_id).join(EntryChunk, col(EntryChunk.track_id) == _source.id)
    return found | set(session.connection().scalars(holders.where(opens_alike, or_(*map(has, lengths)))))


def runs_from(session: Session, origin: str | None, place: str | None, most: int | None) -> set[int]:
    """Those that were last told of from this output folder."""
    here = [column == value for column, value in ((_source.origin, origin), (_source.place, place)) if value]
    latest = select(_source.run_id).group_by(_source.run_id).order_by(func.max(_source.told_at).desc()).limit(most)
    return set(session.connection().scalars(latest.where(or_(*here)))) if here else set()


def runs_of_family(session: Session, family: str | None) -> set[int]:
    return (
        set(session.connection().scalars(select(_source.run_id).where(_source.family == family))) if family else set()
    )


def runs_with_digests(session: Session, digests: Collection[str]) -> set[int]:
    holders = select(_source.run_id).where(_source.digest.in_(digests))
    return set(session.connection().scalars(holders)) if digests else set()


def is_held_by_an_earlier_run(session: Session, run: Run, note: Source) -> bool:
    """Whether an earlier run of the project has the same file from the same folder."""
    same = select(col(Run.id)).join(_table).where(_source.digest == note.digest, _source.origin == (note.origin or ""))
    return session.scalar(same.where(col(Run.id) < run.id, col(Run.project_id) == run.project_id).limit(1)) is not None


def bury(session: Session, run_ids: Sequence[int]) -> None:
    """Remembers the logs of runs that are about to be deleted for good."""
    logs = select(_source.origin, _WHOLE_ENTRIES, _source.last_fingerprint).where(
        _source.run_id.in_(run_ids), _source.origin.is_not(None), _source.entries > 0
    )
    session.connection().execute(
        metadata.tables["tombstone"].insert().from_select(["origin", "entries", "fingerprint"], logs)
    )


def are_buried(session: Session, sources: Iterable[Source]) -> bool:
    """Whether one of them is, or continues, a log of its folder that was deleted for good."""
    for source, log in ((one, one.log) for one in sources if one.log and one.origin):
        stones = session.scalars(select(Tombstone).where(col(Tombstone.origin) == source.origin))
        if any(
            stone.entries <= len(log) and log.fingerprints[stone.entries - 1] == stone.fingerprint for stone in stones
        ):
            return True
    return False


def _source_of(session: Session, row: Row[Any], others: dict[int, Source]) -> Source:
    source = Source(**{name: row._mapping[name] for name in _FIELDS})
    source.kind, source.life = Kind(row.kind), row.life and Life(row.life)
    source.best, source.follows = TrainersBest(*row.best), row.follows and Bookmark(*row.follows)
    source.failure, source.kept_status = (
        row.failure and Failure(**row.failure),
        row.kept_status and Status(row.kept_status),
    )
    if row.entries is not None:
        # Only a log that borrows refers back to the others. Such a circle keeps all their points in memory for longer.
        lender = partial(_log_of, others if row.borrowed else {}, row.lender_id)
        source.log = StoredLog(session, row.id, row.entries, row.borrowed, lender)
    return source


def _log_of(sources: dict[int, Source], source_id: int) -> Log:
    log = sources[source_id].log
    assert log is not None
    return log
