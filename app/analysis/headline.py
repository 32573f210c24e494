"""Picks the two metrics by which a run is known: its main curve and its main evaluation."""

from collections.abc import Iterable, Mapping

from ..domain.metrics import AXES, LEARNING_RATES, REWARDS, Statistics, is_evaluation, is_timing, words_of

_ERROR_RATES = frozenset({"cer", "wer"})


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


def main_evaluation(metrics: Mapping[str, Statistics], trainers_metric: str | None = None) -> str | None:
    """The metric that the Trainer chose by, else CER, else a task's own measure, else the evaluation loss."""
    # Reinforcement learning is judged by its reward, and often evaluates nothing else.
    reward = next((name for name in REWARDS if name in metrics and metrics[name].count), None)
    by_name = next(iter(most_telling_first(evaluations_among(metrics), metrics)), reward)
    if trainers_metric is None or by_name is None:
        return trainers_metric or by_name
    # The loss is what the Trainer takes when nobody chose, and it can rise while the transcripts get better.
    is_outranked = "loss" in words_of(trainers_metric) and _ERROR_RATES.intersection(words_of(by_name))
    return by_name if is_outranked and metrics[by_name].count else trainers_metric


def evaluations_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if is_evaluation(name) and not is_timing(name)]


def most_telling_first(names: Iterable[str], metrics: Mapping[str, Statistics]) -> list[str]:
    def rank(name: str) -> tuple[object, ...]:
        words = words_of(name)
        return (
            name != "eval_cer",
            metrics[name].direction is None,
            # One point at the end, where Lightning tests the model, is not what the run was steered by.
            name.startswith("test") and metrics[name].count == 1,
            "loss" in words,
            *(word not in words for word in ("cer", "wer", "f1", "accuracy", "accuracies")),
            not name.startswith("eval"),
            metrics[name].count == 0,
            len(name),
            name,
        )

    return sorted(names, key=rank)
