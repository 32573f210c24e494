"""What a metric's name says about it, and the statistics kept for each."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Direction(StrEnum):
    MIN = "min"
    MAX = "max"


@dataclass(frozen=True)
class Statistics:
    """`min`, `max` and `best` cover finite values. A count of 0 marks a value that only the summary holds."""

    count: int
    last: float
    min: float | None
    max: float | None
    best: float | None
    best_step: int | None
    direction: Direction | None

    def pick(self, statistic: str | None) -> float | None:
        """By default the best value, or the last if the metric has no direction. A zero that masks NaN is NaN."""
        value: float | None = getattr(self, statistic or ("best" if self.direction else "last"))
        return math.nan if value == 0 and self.last_masks_nan else value

    @property
    def last_masks_nan(self) -> bool:
        """A zero is passed over as the best value for no other reason."""
        return self.last == 0 and self.direction is Direction.MIN and (self.best is None or self.best > 0)


AXES = frozenset({"epoch", "progress_or_epoch", "num_input_tokens_seen"})
LEARNING_RATES = ("learning_rate", "lr", "train_actor_lr")
REWARDS = ("reward", "train_reward", "objective/rlhf_reward", "rewards/accuracies")

_EVALUATION = re.compile(r"(eval|test|predict|validation|valid|val|dev)_|(eval|test)/")
_TIMING = re.compile(
    r"(^|[_/])(runtime|per_second(_per_device)?|(preparation|compilation|step|elapsed|wall)_time|speed\(.*\)|throughput)$"
)
_WORD = re.compile(r"f1|r2|top[15]|[a-z]+")
_LOWER = re.compile(
    r"loss(es)?|nll|ppl|perplexity|[cwpdt]er|eer|err(ors?)?|r?mse|mae|mape|fid|lpips|bp[bc]|distance"
    r"|rmsle|msle|crossentropy"
)
_HIGHER = re.compile(
    r"acc|accurac(y|ies)|f1|fscore|precision|recall|auc|auroc|auprc|ap|ar|map|mar|mrr|ndcg|m?iou|dice|(sacre)?bleu"
    r"|rouge(l|lsum)?|meteor|chrf|cider|bertscore|em|exact|matthews|mcc|pearsonr?|spearmanr?|kappa|psnr|ssim"
    r"|rewards?|margins?|scores|jaccard|specificity|sensitivity|r2|top[15]"
)
_NEGATED = ("mse", "rmse", "mae")
# Spreads, counts and parts of a preference pair are not better or worse, whatever else the name says.
_UNDIRECTED = re.compile(r"std|var|number|count|support|scale|weight|threshold|chosen|rejected|kl|lr|policy|aux")

# TRL's and PaddleNLP's keys, where the words alone would mislead. The first that fits decides.
_REINFORCEMENT = (
    (
        re.compile(
            r"rewards/(chosen|rejected|.*/std)|(min|mean|max|kl)_reward|(aux|policy|pure_policy|entropy|kl)_loss"
        ),
        None,
    ),
    (re.compile(r"(logps|logits|completions|sampling|clip_ratio|policy|val)/.*|objective/non_score_reward"), None),
    (re.compile(r"rewards/.*|log_odds_(chosen|ratio)"), Direction.MAX),
)


def is_evaluation(name: str) -> bool:
    return _EVALUATION.match(name) is not None


def is_timing(name: str) -> bool:
    return _TIMING.search(name) is not None


def training_loss_among(names: Iterable[str]) -> str | None:
    """`loss`, else a trainer's own, such as `embedding_loss`."""
    losses = (name for name in names if "loss" in words_of(name) and not is_evaluation(name) and name != "train_loss")
    return min(losses, key=lambda name: (len(name), name), default=None)


def words_of(name: str) -> list[str]:
    return _WORD.findall(name.lower().replace("io_u", "iou"))


def direction_of(name: str) -> Direction | None:
    """The last telling word decides, since a data set's name comes first: `eval_error_cases_accuracy`."""
    if is_timing(name):
        return None
    for form, direction in _REINFORCEMENT:
        if form.fullmatch(name.removeprefix("eval_").removeprefix("train_")):
            return direction
    words = words_of(name)
    # As in sentence-transformers' `negative_mse`.
    lower = Direction.MAX if {"neg", "negative"} & {*words[-2:]} and words[-1] in _NEGATED else Direction.MIN
    for word in reversed(words):
        if _UNDIRECTED.fullmatch(word):
            return None
        if _LOWER.fullmatch(word):
            return lower
        if _HIGHER.fullmatch(word):
            return Direction.MAX
    return None
