"""The ledger of a run's saved weights."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, select

from ..domain.checkpoints import Weights
from .tables import Branch, Checkpoint, Run

Record = dict[str, Any]


@dataclass(frozen=True)
class Ledger:
    """The manifests' own records, by step."""

    checkpoints: list[Record]
    final: Record | None
    superseded: list[Record]
    abandoned: list[Record]


def ledger_of(session: Session, run: Run) -> Ledger:
    rows = _rows(session, run)
    current = [row for row in rows if not row.superseded and row.tail is None]
    return Ledger(
        checkpoints=[row.record for row in current if row.step is not None],
        final=next((row.record for row in current if row.step is None), None),
        superseded=[row.record for row in rows if row.superseded],
        abandoned=[row.record for row in rows if not row.superseded and row.tail is not None],
    )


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
    changed = False
    for weights in described:
        known = by_step[weights.step]
        if (same := _same_weights(known, weights)) is not None:
            changed |= _fill_in(same, weights)
            continue
        is_abandoned = branch.resumed_at_step is not None and (weights.step or math.inf) > branch.resumed_at_step
        tail = branch.number if is_abandoned else None
        for row in known if tail is None else ():
            row.superseded = True
        known.append(Checkpoint(run_id=run.id, tail=tail, **vars(weights)))
        session.add(known[-1])
        changed = True
    return changed


def _same_weights(known: Sequence[Checkpoint], weights: Weights) -> Checkpoint | None:
    """Without two hashes to tell them apart, a description is of the step's current weights."""
    for row in known:
        is_current = not row.superseded and row.tail is None
        if row.sha256 == weights.sha256 or (is_current and None in (row.sha256, weights.sha256)):
            return row
    return None


def _fill_in(row: Checkpoint, weights: Weights) -> bool:
    merged = row.record | {key: value for key, value in weights.record.items() if value is not None}
    # As text, where NaN equals NaN.
    if json.dumps(merged, sort_keys=True) == json.dumps(row.record, sort_keys=True):
        return False
    row.record = merged
    row.sha256 = row.sha256 or weights.sha256
    return True


def _rows(session: Session, run: Run) -> Sequence[Checkpoint]:
    order = (col(Checkpoint.step).nulls_last(), col(Checkpoint.id))
    return session.exec(select(Checkpoint).where(Checkpoint.run_id == run.id).order_by(*order)).all()
