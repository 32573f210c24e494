"""A run's logs in other formats. Each file is kept whole in a branch of its own, numbered below zero."""

from collections.abc import Sequence

import numpy as np
from sqlmodel import Session, col, func, select

from ..domain.history import History, Log, LogKind
from ..domain.series import Ints
from . import branches, chunks, codec
from .runs import in_project
from .tables import Branch, Run


def of_run(session: Session, run: Run) -> Sequence[Branch]:
    """Oldest first."""
    found = select(Branch).where(Branch.run_id == run.id, Branch.number < 0)
    return session.exec(found.order_by(col(Branch.number).desc())).all()


def alike(session: Session, run: Run, fingerprint: int) -> Sequence[Branch]:
    """Those of the run that open with this entry."""
    return session.exec(select(Branch).where(Branch.first_fingerprint == fingerprint, Branch.run_id == run.id)).all()


def related_to(
    session: Session, project_id: int, fingerprints: Ints, whole_entries: int
) -> Sequence[tuple[Run, Branch]]:
    """The logs that hold a file's whole entries, or that the file continues."""
    among = in_project(project_id) & (col(Branch.first_fingerprint) == int(fingerprints[0]))
    found = branches.overlapping(session, fingerprints, {whole_entries}, among)
    return session.exec(select(Run, Branch).join(Branch).where(col(Branch.id).in_(found)).order_by(col(Run.id))).all()


def create(session: Session, run: Run, kind: LogKind, fingerprint: int) -> Branch:
    lowest = session.exec(select(func.min(Branch.number)).where(Branch.run_id == run.id)).one()
    branch = Branch(run_id=run.id, number=lowest - 1, log_kind=kind, first_fingerprint=fingerprint)
    session.add(branch)
    session.flush()
    return branch


def load(session: Session, branch: Branch) -> Log:
    series = chunks.read_all(session, branch.id, in_summary=False)
    steps = np.zeros(branch.end, np.int64)
    for one in series.values():
        steps[one.positions] = one.steps
    clock = None if branch.clock is None else codec.unpack_points(branch.clock)
    history = History(steps, series, np.zeros_like(steps))
    return Log(LogKind(branch.log_kind or ""), history, clock, (branch.arguments or {}).get("max_steps"))
