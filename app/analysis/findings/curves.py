"""The rules that read a run's curves."""

from ...domain.findings import Finding
from . import diverged, non_finite, not_learning, overfitting, spike, still_improving
from .subject import Subject, Verdicts
from .training import Training


def check(subject: Subject) -> Verdicts:
    training = Training(subject)
    verdicts = [*diverged.check(training)]
    diverged_at = next((verdict.step for verdict in verdicts if isinstance(verdict, Finding)), None)
    verdicts += [*spike.check(training, diverged_at), *non_finite.check(training, diverged_at)]
    # A divergence explains whatever these would see.
    if diverged_at is None:
        verdicts += [*not_learning.check(training), *overfitting.check(training), *still_improving.check(training)]
    return verdicts
