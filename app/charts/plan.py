"""Which charts a run gets, and in what order. The page opens on the answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..domain.metrics import AXES, LEARNING_RATES, REWARDS, Statistics, is_evaluation, is_timing
from ..domain.wording import title_of

_TOP_CHARTS = 3
_FEW_CHARTS = 6
# One colour each, beside the training loss.
_MAX_EVALUATION_LINES = 6
_MEASURES_OF_SETS = ("cer", "wer", "accuracy", "f1", "bleu")
_TIMING = "Timing and throughput"


@dataclass(frozen=True)
class ChartPlan:
    title: str
    # The first one names the chart.
    metrics: Sequence[str]


@dataclass(frozen=True)
class ChartGroup:
    title: str
    charts: Sequence[ChartPlan]
    is_open: bool


@dataclass(frozen=True)
class PagePlan:
    top: Sequence[ChartPlan]
    groups: Sequence[ChartGroup]

    @property
    def charts(self) -> list[ChartPlan]:
        return [*self.top, *(chart for group in self.groups for chart in group.charts)]


def plan_chart(metric: str, curves: Sequence[str]) -> ChartPlan:
    """The loss shares its chart with the evaluation losses, and one evaluation set's measure with the other sets'."""
    measure = metric.rpartition("_")[2]
    of_a_set = is_evaluation(metric) and metric.count("_") > 1 and measure in _MEASURES_OF_SETS
    companions = [
        name
        for name in (curves if metric == "loss" or of_a_set else ())
        if name != metric and is_evaluation(name) and name.endswith(f"_{measure}")
    ]
    companions = sorted(companions, key=lambda name: (name != "eval_loss", name))[: _MAX_EVALUATION_LINES - of_a_set]
    if not companions:
        return ChartPlan(title_of(metric), [metric])
    return ChartPlan(
        f"{title_of(f'eval_{measure}')}, by set" if of_a_set else "Loss, train and eval", [metric, *companions]
    )


def curves_of(metrics: Mapping[str, Statistics]) -> list[str]:
    return [name for name, statistics in metrics.items() if statistics.count]


def plan_page(
    curves: Sequence[str], main_curve: str | None, main_evaluation: str | None, *, one_metric_each: bool = False
) -> PagePlan:
    remaining = dict.fromkeys(name for name in curves if name not in AXES)
    top: list[ChartPlan] = []
    # A run that is judged by its loss still shows a task's own measure, and CER is always there.
    evaluations = [main_evaluation, *REWARDS, *(f"eval_{measure}" for measure in _MEASURES_OF_SETS)]
    has_two = main_evaluation not in ("eval_cer", "eval_loss") and {"eval_cer", main_evaluation} <= remaining.keys()
    for choices in ([main_curve], evaluations, ["eval_cer"], LEARNING_RATES, ["grad_norm"]):
        metric = next((name for name in choices if name in remaining), None)
        if metric is not None and len(top) < _TOP_CHARTS + has_two:
            top.append(plan_chart(metric, [] if one_metric_each else curves))
            for name in top[-1].metrics:
                remaining.pop(name, None)

    grouped = defaultdict(list)
    is_few = sum(not is_timing(name) for name in remaining) <= _FEW_CHARTS
    for name in remaining:
        grouped[(0, "Other metrics") if is_few and not is_timing(name) else _group_of(name)].append(
            ChartPlan(title_of(name), [name])
        )
    groups = [ChartGroup(title, grouped[rank, title], is_open=title != _TIMING) for rank, title in sorted(grouped)]
    return PagePlan(top, groups)


def _group_of(name: str) -> tuple[int, str]:
    if is_timing(name):
        return 3, _TIMING
    if is_evaluation(name):
        return 0, "Evaluation"
    return (2, f"{name.partition('/')[0]}/") if "/" in name else (1, "Training")
