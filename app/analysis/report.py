"""Everything that follows from one trainer state, worked out before any database is involved."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..domain.history import History, Status, TrainerState
from ..domain.metrics import Statistics
from ..domain.series import Mask, Series
from .headline import main_curve, main_evaluation
from .statistics import statistics_of
from .summary import summary_entries


@dataclass(frozen=True, eq=False)
class Report:
    # In order of step, then of logging.
    curves: Mapping[str, Series]
    # In order of logging.
    summaries: Mapping[str, Series]
    metrics: Mapping[str, Statistics]
    main_curve: str | None
    main_evaluation: str | None
    status: Status


def report_on(state: TrainerState) -> Report:
    curves, summaries, is_closed = split_off_summary(state.history)
    status = status_of(state.step, state.max_steps, has_ended=is_closed or state.should_stop)
    return report_of(curves, summaries, status)


def report_of(curves: Mapping[str, Series], summaries: Mapping[str, Series], status: Status) -> Report:
    metrics = statistics_of(curves, summaries)
    return Report(curves, summaries, metrics, main_curve(metrics), main_evaluation(metrics), status)


def split_off_summary(history: History) -> tuple[dict[str, Series], dict[str, Series], bool]:
    """The curves, the summaries, and whether the history ends in one."""
    in_summary = summary_entries(history)
    return *split(history, in_summary), bool(in_summary[-1:].any())


def split(history: History, in_summary: Mask) -> tuple[dict[str, Series], dict[str, Series]]:
    curves, summaries = {}, {}
    is_closed = in_summary.any()
    for name, series in history.series.items():
        if is_closed and (closing := in_summary[series.positions]).any():
            summaries[name], series = series[closing], series[~closing]
        if len(series):
            curves[name] = series.by_step()
    return curves, summaries


def status_of(step: int, max_steps: int | None, *, has_ended: bool) -> Status:
    if max_steps and step >= max_steps:
        return Status.FINISHED
    return Status.STOPPED_EARLY if has_ended else Status.PARTIAL
