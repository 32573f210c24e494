"""Everything that follows from one trainer state, worked out before any database is involved."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..domain.history import Status, TrainerState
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
    in_summary = summary_entries(state.history)
    curves, summaries = {}, {}
    for name, series in state.history.series.items():
        closing = in_summary[series.positions]
        if closing.any():
            summaries[name], series = series[closing], series[~closing]
        if len(series):
            in_order = (series.steps[1:] >= series.steps[:-1]).all()
            curves[name] = series if in_order else series[np.argsort(series.steps, kind="stable")]
    metrics = statistics_of(curves, summaries)
    return Report(
        curves=curves,
        summaries=summaries,
        metrics=metrics,
        main_curve=main_curve(metrics),
        main_evaluation=main_evaluation(metrics, curves, state.best_metric),
        status=_status(state, closed=bool(in_summary[-1:].any())),
    )


def _status(state: TrainerState, *, closed: bool) -> Status:
    if state.max_steps and state.step >= state.max_steps:
        return Status.FINISHED
    return Status.STOPPED_EARLY if closed or state.should_stop else Status.PARTIAL
