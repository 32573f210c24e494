"""How much of the spread between runs each setting explains.

Settings enter an additive model one at a time, the most telling first, as long as chance is an unlikely reason. A
setting with few values gets a level for each, and any other a cubic curve, so an optimum in the middle counts too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...domain.config import number_of
from ...domain.series import Floats
from ..intervals import f_tail
from .differences import defining_settings, setting_key
from .verdict import Trial

_FEWEST_RUNS = 6
_MOST_LEVELS = 6
_MOST_SETTINGS = 6
_MOST_CANDIDATES = 200
_SMALLEST_SHARE = 0.005
_CHANCE = 0.05
_NOTHING = 1e-9


@dataclass(frozen=True)
class Importance:
    setting: str
    share: float


def importance_of(trials: Sequence[Trial]) -> list[Importance]:
    """The settings that explain the scores, most telling first.

    Of those that vary together, the first stands for all.
    """
    trials = [one for one in trials if one.score is not None]
    if len(trials) < _FEWEST_RUNS or not (left := _centred(np.array([one.score for one in trials]))).any():
        return []
    names = defining_settings([one.config for one in trials])[:_MOST_CANDIDATES]
    # Settings that split the runs alike are one chance to be fooled, not many.
    shapes = {shape.tobytes(): (name, shape) for name in reversed(names) for shape in [_shape_of(trials, name)]}
    candidates = dict(sorted(shapes.values(), key=lambda item: names.index(item[0])))
    model = _basis(np.ones((len(trials), 1)))
    found: list[Importance] = []
    while len(found) < _MOST_SETTINGS and (before := float(left @ left)) > _NOTHING:
        freedom, steps = len(trials) - model.shape[1], []
        for name, shape in candidates.items():
            added = _basis(shape - model @ (model.T @ shape))
            if 0 < (cost := added.shape[1]) <= freedom - 2:
                gain = float(np.square(added.T @ left).sum())
                noise = max(before - gain, _NOTHING) / (freedom - cost)
                steps.append((f_tail(gain / cost / noise, cost, freedom - cost), gain - cost * noise, name, added))
        if not (likely := [step for step in steps if step[0] * len(steps) < _CHANCE and step[1] > _SMALLEST_SHARE]):
            break
        _, share, name, added = max(likely, key=lambda step: round(step[1], 9))
        found.append(Importance(name, share))
        model, left = np.hstack((model, added)), left - added @ (added.T @ left)
    return sorted(found, key=lambda one: -one.share)


def _centred(scores: Floats) -> Floats:
    """Centres the scores, with a sum of squares of 1 or 0.

    They are clipped first, so that no diverged run outweighs all.
    """
    low, high = np.quantile(scores, [0.25, 0.75])
    if high > low:
        scores = np.clip(scores, low - 3 * (high - low), high + 3 * (high - low))
    if scores.min() == scores.max():
        return np.zeros(len(scores))
    scores = scores / np.abs(scores).max()
    return np.asarray((scores - scores.mean()) / np.linalg.norm(scores - scores.mean()))


def _shape_of(trials: Sequence[Trial], name: str) -> Floats:
    """The columns that the setting adds to the model."""
    keys = [setting_key(one.config, name) for one in trials]
    levels = list(dict.fromkeys(keys))
    numbers = np.array([number_of(one.config.get(name)) for one in trials], np.float64)
    is_number = np.isfinite(numbers)
    if len(levels) <= min(_MOST_LEVELS, len(trials) // 2) or len(np.unique(numbers[is_number])) < 3:
        return np.array([[key == level for level in levels] for key in keys], np.float64)
    # By rank, a rate that was sampled on a log scale is as evenly spread as any other.
    ranks = np.unique(numbers[is_number], return_inverse=True)[1]
    places = np.zeros(len(trials))
    places[is_number] = 2 * ranks / ranks.max() - 1
    return np.column_stack([is_number, *(places**power for power in range(1, 4 if len(trials) >= 12 else 3))])


def _basis(columns: Floats) -> Floats:
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(directions[:, sizes > 1e-6])
