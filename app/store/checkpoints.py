"""The ledger of a run's saved weights."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlmodel import Session, col, select

from ..domain.checkpoints import Ledger, Listing, Weights, is_gone
from ..domain.history import Status
from . import branches, digests
from .tables import Branch, Checkpoint, Run


def ledger_of(session: Session, run: Run) -> Ledger:
    rows = _rows(session, run)
    current = [row for row in rows if not row.superseded and row.tail is None]
    return Ledger(
        checkpoints=[row.record for row in current if row.step is not None],
        final=next((row.record for row in current if row.step is None), None),
        superseded=[row.record for row in rows if row.superseded],
        abandoned=[row.record for row in rows if not row.superseded and row.tail is not None],
    )


def steps_of(session: Session, run: Run) -> list[int]:
    """Where the run's current branch was saved, whether or not the files are still there."""
    current = (Checkpoint.run_id == run.id, ~col(Checkpoint.superseded), col(Checkpoint.tail).is_(None))
    steps = {*session.exec(select(Checkpoint.step).where(*current)), *run.saved_steps}
    return sorted(step for step in steps if step is not None)


def abandon_after(session: Session, run: Run, step: int, tail: int) -> None:
    """Those weights did not lead to the curve that the run now shows."""
    for row in _rows(session, run):
        if row.tail is None and (row.step is None or row.step > step):
            row.tail = tail


def take_back(session: Session, run: Run, tail: int) -> None:
    for row in _rows(session, run):
        if row.tail == tail:
            row.tail = None


def add(session: Session, run: Run, described: Iterable[Weights], branch: Branch) -> bool:
    """Whether the ledger changed. A new hash at a known step supersedes the old one, which is kept."""
    by_step: defaultdict[int | None, list[Checkpoint]] = defaultdict(list)
    for row in _rows(session, run):
        by_step[row.step].append(row)
    changed = []
    for weights in described:
        known = by_step[weights.step]
        if (same := _same_weights(known, weights)) is not None:
            # A rerun from an earlier checkpoint can save the very same weights again.
            is_back = same.tail is not None and not same.superseded and _is_of_the_present(run, branch, weights)
            same.tail = None if is_back else same.tail
            changed += [same] if _fill_in(same, weights) or is_back else []
            continue
        is_abandoned = branch.resumed_at_step is not None and (
            weights.step is None or weights.step > branch.resumed_at_step
        )
        tail = branch.number if is_abandoned else None
        for row in known if tail is None else ():
            row.superseded = True
        known.append(Checkpoint(run_id=run.id, tail=tail, **vars(weights)))
        session.add(known[-1])
        changed.append(known[-1])
    digests.index(session, list({id(row): row for row in changed}.values()))
    return bool(changed)


def mark_gone(session: Session, listing: Listing, origin: str | None, run_ids: Collection[int]) -> list[Run]:
    """Returns the runs that lost a checkpoint. A path can be on many machines, so others count only by `origin`."""
    of_origin = select(Branch.run_id).where(Branch.origin == (origin or ""))
    among = col(Run.id).in_(run_ids) | col(Run.id).in_(of_origin)
    changed = {}
    for row, run in session.exec(select(Checkpoint, Run).join(Run).where(Checkpoint.place == listing.place, among)):
        if (
            row.step is not None
            and not row.superseded
            and not is_gone(row.record)
            and listing.lacks(row.step, row.sha256)
        ):
            row.record = row.record | {"gone": True}
            changed[run.id] = run
    return list(changed.values())


def _is_of_the_present(run: Run, branch: Branch, weights: Weights) -> bool:
    """Whether a client has just seen them, at a step that the current branch has reached."""
    is_reached = Status(run.status).has_ended if weights.step is None else weights.step <= run.step
    return is_reached and weights.place is not None and branch.number == branches.CURRENT


def _same_weights(known: Sequence[Checkpoint], weights: Weights) -> Checkpoint | None:
    """Without two hashes to tell them apart, a description is of the step's current weights."""
    for row in known:
        is_current = not row.superseded and row.tail is None
        if row.sha256 == weights.sha256 or (is_current and None in (row.sha256, weights.sha256)):
            return row
    return None


def _fill_in(row: Checkpoint, weights: Weights) -> bool:
    row.place = weights.place or row.place
    # Who lists the files has just seen them.
    kept = {
        key: value
        for key, value in row.record.items()
        if key not in ("gone", "damage") or "files" not in weights.record
    }
    merged = kept | {key: value for key, value in weights.record.items() if value is not None}
    # As text, where NaN equals NaN.
    if json.dumps(merged, sort_keys=True) == json.dumps(row.record, sort_keys=True):
        return False
    row.record = merged
    row.sha256 = row.sha256 or weights.sha256
    return True


def _rows(session: Session, run: Run) -> Sequence[Checkpoint]:
    order = (col(Checkpoint.step).nulls_last(), col(Checkpoint.id))
    return session.exec(select(Checkpoint).where(Checkpoint.run_id == run.id).order_by(*order)).all()
