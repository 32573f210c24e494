"""Everything that follows from one trainer state, worked out before any database is involved."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..domain.history import History, Status, TrainerState
from ..domain.metrics import Statistics
from ..domain.series import Series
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
    return report_of(curves, summaries, status, state.best_metric)


def report_of(
    curves: Mapping[str, Series], summaries: Mapping[str, Series], status: Status, trainers_best: float | None
) -> Report:
    metrics = statistics_of(curves, summaries)
    return Report(
        curves, summaries, metrics, main_curve(metrics), main_evaluation(metrics, curves, trainers_best), status
    )


def split_off_summary(history: History) -> tuple[dict[str, Series], dict[str, Series], bool]:
    """The curves, the summaries, and whether the history ends in one."""
    in_summary = summary_entries(history)
    curves, summaries = {}, {}
    for name, series in history.series.items():
        closing = in_summary[series.positions]
        if closing.any():
            summaries[name], series = series[closing], series[~closing]
        if len(series):
            in_order = (series.steps[1:] >= series.steps[:-1]).all()
            curves[name] = series if in_order else series[np.argsort(series.steps, kind="stable")]
    return curves, summaries, bool(in_summary[-1:].any())


def status_of(step: int, max_steps: int | None, *, has_ended: bool) -> Status:
    if max_steps and step >= max_steps:
        return Status.FINISHED
    return Status.STOPPED_EARLY if has_ended else Status.PARTIAL
