"""Takes a run back to a checkpoint. What came after stays, as an abandoned tail."""

from collections.abc import Mapping

from sqlmodel import Session

from ..analysis.report import report_of
from ..domain.history import Status
from ..domain.series import Series
from ..ingest.preparing import prepare_report
from ..ingest.resuming import abandon_after
from ..ingest.saving_logs import save_report
from ..store import branches, chunks, codec, fingerprints
from ..store.tables import Branch, Run


def rewind(session: Session, run: Run, old: Branch, kept: int, step: int) -> Branch:
    """Keeps the first `kept` entries, and returns the new current branch."""
    curves, summaries = (_before(part, kept) for part in chunks.read_both(session, old.id))
    prepared = prepare_report(report_of(curves, summaries, Status(run.status)))
    beginning = fingerprints.read(session, old)[:kept]
    clock = None if old.clock is None else codec.unpack_points(old.clock)
    current = abandon_after(session, run, old, kept, step)
    current.arguments = old.arguments
    if clock is not None and len(clock := clock[clock.steps <= step]):
        current.clock = codec.pack_points(clock)
    branches.write(session, current, beginning, prepared.chunks)
    save_report(session, run, prepared.report, prepared.sparkline)
    run.step = step
    return current


def _before(stored: Mapping[str, Series], position: int) -> dict[str, Series]:
    parts = ((name, series[(series.positions >= 0) & (series.positions < position)]) for name, series in stored.items())
    return {name: part for name, part in parts if len(part)}
