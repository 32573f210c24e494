"""Picks the two metrics by which a run is known: its main curve and its main evaluation."""

from collections.abc import Mapping

from ..domain.metrics import AXES, LEARNING_RATES, REWARDS, Statistics, is_evaluation, is_timing, words_of
from ..domain.series import Series


def main_curve(metrics: Mapping[str, Statistics]) -> str | None:
    names = [
        name
        for name, statistics in metrics.items()
        if statistics.count and not (is_evaluation(name) or is_timing(name) or name in AXES or name in LEARNING_RATES)
    ]

    def rank(name: str) -> tuple[object, ...]:
        words = words_of(name)
        return name != "loss", "loss" not in words, "policy" not in words, "reward" not in words, len(name), name

    return min(names, key=rank, default=None)


def main_evaluation(
    metrics: Mapping[str, Statistics], curves: Mapping[str, Series], trainers_best: float | None
) -> str | None:
    """CER, else the metric that the Trainer chose by, else a task's own measure, else the evaluation loss."""

    def rank(name: str) -> tuple[object, ...]:
        words = words_of(name)
        chosen = name in curves and bool((curves[name].values == trainers_best).any())
        return (
            name != "eval_cer",
            metrics[name].direction is None,
            # One point at the end, where Lightning tests the model, is not what the run was steered by.
            name.startswith("test") and metrics[name].count == 1,
            "loss" in words,
            not chosen,
            *(word not in words for word in ("cer", "wer", "f1", "accuracy", "accuracies")),
            not name.startswith("eval"),
            metrics[name].count == 0,
            len(name),
            name,
        )

    # Reinforcement learning is judged by its reward, and often evaluates nothing else.
    reward = next((name for name in REWARDS if name in curves), None)
    return min((name for name in metrics if is_evaluation(name) and not is_timing(name)), key=rank, default=reward)
