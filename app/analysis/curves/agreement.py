"""Whether two logs tell of one training. Formats round differently, so across formats values are only close."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from ...domain.limits import MAX_STEP
from ...domain.logs import Columns, Log
from ...domain.meaning.roles import AXES, is_evaluation, is_timing, standard_names, training_loss_among
from ...domain.series import Mask, Points

# What a format may round away: four decimals, and eight for a rate.
_ERROR = 6e-5
_RATE_ERROR = 6e-9
_RELATIVE_ERROR = 1e-3

Curves = Mapping[str, Points]
_Curve = TypeVar("_Curve", bound=Points)


class Agreement(NamedTuple):
    # The last step at which they are seen to agree before they part, or -1.
    until: int = -1
    # The last step before the first at which they are seen to differ.
    limit: int = MAX_STEP

    @property
    def parts(self) -> bool:
        return self.limit < MAX_STEP

    def together_with(self, other: "Agreement") -> "Agreement":
        limit = min(self.limit, other.limit)
        return Agreement(min(max(self.until, other.until), limit), limit)


def agreement(first: Curves, second: Curves, *, exactly: bool) -> Agreement:
    """How far two sets of curves agree, judged at every step that both have."""
    found, second = Agreement(), second if exactly else _numbered_like(first, named_like(first, second))
    for name, points in _witnesses(first, second).items():
        other = second[name]
        is_close = _has_match(name, points, other, exactly=exactly)
        shared = _has_step(other, points)
        # A step that was logged several times agrees if any of its values does.
        differs = shared & ~_has_step(points[is_close], points)
        limit = int(points.steps[differs.argmax()]) - 1 if differs.any() else MAX_STEP
        until = int(points.steps[is_close & (points.steps <= limit)].max(initial=-1))
        found = found.together_with(Agreement(until, limit))
    return found


def retells(rough: Log, exact: Log) -> bool:
    """Whether the rough log's first losses occur in the exact one, at whatever steps."""
    if not rough.loss or not exact.loss:
        return False
    first = rough.loss.values[rough.loss.steps <= exact.loss.steps[-1]][:5]
    return len(first) > 0 and all(
        np.isclose(exact.loss.values, one, _RELATIVE_ERROR, _ERROR, True).any() for one in first
    )


def lacked(new: Columns, known: Curves, *, exactly: bool) -> Columns:
    """The new points that say something which the known ones do not."""
    known = known if exactly else _numbered_like(new, known)

    def is_known(name: str, points: Points) -> Mask:
        # Formats count epochs and seconds each in their own way.
        if not exactly and (name in AXES or is_timing(name)):
            return _has_step(known[name], points)
        return _has_match(name, points, known[name], exactly=exactly)

    parts = ((name, one[~is_known(name, one)] if name in known else one) for name, one in new.items())
    return {name: part for name, part in parts if len(part)}


def named_like(model: Collection[str], curves: Mapping[str, _Curve]) -> Mapping[str, _Curve]:
    """Renames curves as the model calls them: a job's `val/loss` is the `eval_loss` of its own event file."""
    if not model or not (unmatched := [name for name in curves if name not in model]):
        return curves
    others = [name for name in model if name not in curves]
    by_standard = {name: name for name in others} | {
        standard: name for name, standard in standard_names(others).items()
    }
    standards = standard_names(unmatched)
    renamed = {name: by_standard.pop(standards.get(name, name), name) for name in unmatched}
    return {renamed.get(name, name): curve for name, curve in curves.items()}


def _numbered_like(model: Curves, curves: Curves) -> Curves:
    """Shifts the curves by one step if that lines them up with the model, since Lightning's logs count from 0."""
    name = training_loss_among(model)
    if name is None or name not in curves or _has_step(curves[name], model[name]).any():
        return curves
    sparse, dense = sorted((model[name], curves[name]), key=len)
    for shift in (1, -1):
        moved = Points(sparse.steps + (shift if sparse is curves[name] else -shift), sparse.values)
        if 2 * _has_step(dense, moved).sum() > len(sparse):
            return {name: Points(one.steps + shift, one.values) for name, one in curves.items()}
    return curves


def _witnesses(first: Curves, second: Curves) -> dict[str, Points]:
    """Those points of the first by which a training can be recognised in the second."""
    shared = [name for name in first if name in second and name not in AXES and not is_timing(name)]
    losses = [curves[name] for curves in (first, second) if (name := training_loss_among(curves))]
    if len(losses) < 2:
        return {} if losses else {name: first[name] for name in shared}
    found = {name: first[name] for name in shared if name in (training_loss_among(shared), "learning_rate")}
    # Before the first step and at the last, an evaluation can be of another checkpoint than its number says.
    start, end = max(loss.steps[0] for loss in losses), min(loss.steps[-1] for loss in losses)
    for name in filter(is_evaluation, shared):
        found[name] = first[name][(first[name].steps >= start) & (first[name].steps < end)]
    return found


def _has_step(known: Points, points: Points) -> Mask:
    if not len(known):
        return np.zeros(len(points), np.bool_)
    found: Mask = known.steps.take(np.searchsorted(known.steps, points.steps), mode="clip") == points.steps
    return found


def _has_match(name: str, points: Points, known: Points, *, exactly: bool) -> Mask:
    """Which points are known at their step. Of a repeated step, the first, the last and the same turn are tried."""
    found = np.zeros(len(points), np.bool_)
    if not len(known):
        return found
    relative, absolute = (0, 0) if exactly else (_RELATIVE_ERROR, _RATE_ERROR if name == "learning_rate" else _ERROR)
    first, last = np.searchsorted(known.steps, points.steps), np.searchsorted(known.steps, points.steps, "right") - 1
    turn = np.arange(len(points)) - np.searchsorted(points.steps, points.steps)
    for index in (first, np.minimum(first + turn, last), last) if (last > first).any() else (first,):
        with np.errstate(all="ignore"):
            is_close = np.isclose(known.values.take(index, mode="clip"), points.values, relative, absolute, True)
        found |= is_close & (last >= first)
    return found
