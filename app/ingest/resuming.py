"""What a resume does to a run."""

from collections.abc import Sequence

from sqlmodel import Session

from ..domain.series import Ints
from ..store import branches, checkpoints, fingerprints
from ..store.tables import Branch, Run


def abandon_after(session: Session, run: Run, old: Branch, shared: int, step: int) -> Branch:
    """Turns the current branch's end into a tail, and returns a new current branch that is still empty."""
    branches.abandon(session, run, old, shared, step)
    checkpoints.abandon_after(session, run, step, old.number)
    run.results = {}
    run.saved_steps = [saved for saved in run.saved_steps if saved <= step]
    run.resumed_at = [join for join in run.resumed_at if join <= step]
    return branches.create(session, run, old.origin)


def take_back_tails(session: Session, run: Run, tails: Sequence[Branch], entries: Ints) -> None:
    """The tails that this history goes through are abandoned no longer."""
    for tail in tails:
        if fingerprints.shared_entries(session, tail, entries) == tail.end:
            checkpoints.take_back(session, run, tail.number)
            session.delete(tail)


def resumed_steps(run: Run, tails: Sequence[Branch]) -> list[int]:
    return sorted({*run.resumed_at, *(tail.resumed_at_step for tail in tails if tail.resumed_at_step is not None)})
