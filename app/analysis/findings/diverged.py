"""The loss blew up or went non-finite, and stayed so."""

import numpy as np

from ...domain.findings import Finding, Kind, Severity
from ...domain.series import Mask, Points
from ...domain.wording import format_number, title_of
from .blow_up import BlowUp, blow_up_in, is_subsiding
from .not_learning import LEAST_TO_SHOW_A_FALL, has_fallen
from .outline import Outline, outline_of
from .peaks import UNMISTAKABLE
from .subject import Verdicts
from .training import GRADIENT_NORM, Training, too_few

_LEAST_POINTS = 5
# A loss that is already this small can truly round to 0.0.
_ROUNDS_TO_ZERO = 0.01
# fp16 overflows many times in a row while it looks for its loss scale.
_OVERFLOWS_IN_A_ROW = 20
# A few plausible values do not revive a run: its tail counts if it has this many dead ones for each.
_DEAD_FOR_EACH_ALIVE = 9
_ALIVE_IN_A_ROW = 3
_RISE_AT_RESTART = 3


def check(training: Training) -> Verdicts:
    if found := _went_non_finite(training) or _blew_up(training) or _lost_its_gradient(training):
        return [found]
    if not training.has_policy_loss and len(training.loss) < _LEAST_POINTS:
        return [too_few(Kind.DIVERGED, _LEAST_POINTS, "loss values", len(training.loss))]
    return []


def _went_non_finite(training: Training) -> Finding | None:
    loss, name = training.loss, training.loss_name
    if name is None or not len(loss):
        return None
    first = len(loss) - _dead_points(training, name)
    if first == len(loss):
        return None
    alive = outline_of(loss[:first])
    blow_up = _blow_up_at_end(alive) if training.loss_should_fall else None
    dead_from = int(loss.steps[first])
    if len(loss) - first == 1 and blow_up is None and not _has_witness(training, dead_from):
        return None
    value = float(loss.values[first])
    state = "logged as 0.0, which hides NaN," if value == 0 else format_number(value)
    if np.isfinite(loss.values[first:][loss.values[first:] != 0]).any():
        state = f"nearly always {state}"
    cause = "masked_nan" if value == 0 else "non_finite"
    evidence: dict[str, object] = {"cause": cause, "first_non_finite_step": dead_from}
    if blow_up is None:
        index = first - _gradient_was_lost_first(training, first)
        step = int(loss.steps[index])
        since = f" since step {dead_from:,}"
        if step < dead_from:
            since += f", and the gradient norm has not been finite since step {step:,}"
        message = f"{title_of(name)} has been {state}{since}."
    else:
        step, index = alive.step_at(blow_up.index), blow_up.index
        peak = float(alive.points.values[index:].max())
        evidence |= {"before": blow_up.before, "peak": peak}
        message = (
            f"{title_of(name)} blew up at step {step:,}, from {format_number(blow_up.before)} to "
            f"{format_number(peak)}, and has been {state} since step {dead_from:,}."
        )
    context = max(10, min(len(loss) // 20, 200))
    span = int(loss.steps[max(index - context, 0)]), int(loss.steps[min(first + context, len(loss) - 1)])
    return Finding(Kind.DIVERGED, Severity.ERROR, message, _advice(step, index > 0), step, evidence, name, span)


def _dead_points(training: Training, name: str) -> int:
    """How many of the last losses are non-finite, or zeros that the Trainer logged in their place."""
    loss, norm = training.loss, training.gradient_norm
    last = loss.values[-_ALIVE_IN_A_ROW:]
    if last.all() and np.isfinite(last).all():
        return 0
    non_finite = ~np.isfinite(loss.values)
    is_blank = non_finite | (loss.values == 0)
    blank, lost = _dead_tail(is_blank), _lost_gradients(norm)
    if training.loss_should_fall:
        earlier = loss.values[: len(loss) - blank]
        has_gradient = len(norm) > 0 and not _dead_tail(~np.isfinite(norm.values) | (norm.values == 0))
        fell_off = blank > 1 and len(earlier) > 0 and earlier[-1] > _ROUNDS_TO_ZERO and not (earlier == 0).any()
        if (fell_off and not has_gradient) or training.subject.metrics[name].last_masks_nan:
            return blank
    # Where zeros are normal, only a gradient that stays lost gives them away.
    if lost >= (2 if training.loss_should_fall else 5):
        return _dead_tail(is_blank[np.searchsorted(loss.steps, norm.steps[-lost]) :])
    return _dead_tail(non_finite)


def _gradient_was_lost_first(training: Training, first_dead: int) -> bool:
    """A window that is only partly NaN is logged as a plausible loss."""
    norm = training.gradient_norm
    lost = _lost_gradients(norm)
    return first_dead > 0 and lost > 0 and bool(norm.steps[-lost] == training.loss.steps[first_dead - 1])


def _has_witness(training: Training, step: int) -> bool:
    """One bad loss at the very end may yet pass, unless other curves show that the weights are gone."""
    norm, evaluation = training.gradient_norm, training.curve("eval_loss")
    if len(evaluation) and evaluation.steps[-1] >= step and np.isnan(evaluation.values[-1]):
        return True
    return _lost_gradients(norm) >= 2


def _blow_up_at_end(alive: Outline) -> BlowUp | None:
    # The last window before the zeros may be partly NaN, which the Trainer logs too low.
    is_last_too_low = len(alive) > 2 and alive.values[-1] < alive.values[-2] / 2
    return blow_up_in(outline_of(alive.points[:-1]) if is_last_too_low else alive, last=1)


def _lost_its_gradient(training: Training) -> Finding | None:
    norm, loss = training.gradient_norm, training.outline
    lost = _lost_gradients(norm)
    if lost < _OVERFLOWS_IN_A_ROW:
        return None
    step = int(norm.steps[-lost])
    # If the loss falls on, the weights are being updated, and only the logged norm is wrong.
    since = loss.values[np.searchsorted(loss.points.steps, step) :]
    if len(since) >= LEAST_TO_SHOW_A_FALL and has_fallen(since):
        return None
    return Finding(
        Kind.DIVERGED,
        Severity.ERROR,
        f"Gradient norm has not been finite since step {step:,}.",
        _advice(step, lost < len(norm)),
        step,
        {"cause": "non_finite", "first_non_finite_step": step},
        GRADIENT_NORM,
        (int(norm.steps[max(len(norm) - 2 * lost, 0)]), int(norm.steps[-1])),
    )


def _blew_up(training: Training) -> Finding | None:
    if training.loss_name is None or not training.loss_should_fall or len(training.outline) < _LEAST_POINTS:
        return None
    loss = training.outline
    blow_up = blow_up_in(loss, last=min(max(len(loss) // 50, 3), 50)) or _explosion(loss)
    if blow_up is None or is_subsiding(loss, blow_up, training.subject.has_ended):
        return None
    step = loss.step_at(blow_up.index)
    is_mild = blow_up.after < _RISE_AT_RESTART * blow_up.before
    if is_mild and training.restarts_between(loss.step_at(blow_up.index - 2), loss.step_at(blow_up.index + 1)):
        return None
    end = loss.points.values[-3:]
    after = float(np.sort(end)[1] if end[-1] <= 2 * blow_up.after and blow_up.index <= len(loss) - 3 else end[-1])
    return Finding(
        Kind.DIVERGED,
        Severity.ERROR,
        f"{title_of(training.loss_name)} has risen from {format_number(blow_up.before)} to {format_number(after)} "
        f"since step {step:,}, and has not come back.",
        _advice(step, True),
        step,
        {"cause": "blow_up", "before": blow_up.before, "after": after},
        training.loss_name,
        loss.span_around(blow_up.index, len(loss) - 1),
    )


def _explosion(loss: Outline) -> BlowUp | None:
    """Too young to have stayed, but huge."""
    found = blow_up_in(loss, last=2)
    return found if found and loss.values[-2:].min() > UNMISTAKABLE * abs(found.before) else None


def _advice(step: int, began_well: bool) -> str:
    if began_well:
        return f"Resume from a checkpoint before step {step:,} with a lower learning rate or tighter gradient clipping."
    return "Check the data and labels for NaN, and try bf16 or fp32 in place of fp16."


def _lost_gradients(norm: Points) -> int:
    return _dead_tail(~np.isfinite(norm.values))


def _dead_tail(is_dead: Mask) -> int:
    """How many of the last values are dead, or all but a few of them."""
    if not is_dead[-_ALIVE_IN_A_ROW:].any():
        return 0
    lead = np.cumsum(np.where(is_dead[::-1], 1, -_DEAD_FOR_EACH_ALIVE))
    return int(lead.argmax()) + 1 if lead.max() > 0 else 0
