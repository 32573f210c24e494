"""The one way of trying again."""

import math
import random
import time
from collections.abc import Callable

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

# The module's own generator belongs to the training, and drawing from it would change a seeded run.
_random = random.SystemRandom()


def attempts(
    is_worth_it: Callable[[BaseException], bool],
    *,
    first_pause: float,
    longest_pause: float,
    seconds: float = math.inf,
    sleep: Callable[[float], None] = time.sleep,
) -> Retrying:
    """Use as `for attempt in attempts(...): with attempt:`. The pauses double, and vary so that clients spread out."""
    doubling = wait_exponential(first_pause, longest_pause)
    return Retrying(
        sleep,
        stop_after_delay(seconds),
        lambda state: doubling(state) * _random.uniform(0.5, 1),
        retry_if_exception(is_worth_it),
        reraise=True,
    )
