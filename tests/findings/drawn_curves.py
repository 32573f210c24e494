"""Made-up curves, and what the rules say of them."""

from dataclasses import replace

import numpy as np

from benchmarks.planted_runs import subject_from
from trainboard.analysis.findings.rules import check_curves
from trainboard.domain.findings import Finding, Unchecked


def noise(count, share, seed=0):
    return 1 + share * np.random.default_rng(seed).normal(size=count)


def falling(count=200, share=0.05):
    return (0.4 + 2 * np.exp(-5 * np.arange(count) / count)) * noise(count, share)


def changed(values, where, to):
    values = values.copy()
    values[where] = to
    return values


def run_of(*, max_steps=None, joins=(), **columns):
    """The longest column has a value at each step from 1, and the others are spread evenly."""
    length = max(map(len, columns.values()))
    spread = {name: (np.arange(1, len(one) + 1) * length // len(one), one) for name, one in columns.items()}
    return replace(subject_from(spread, max_steps), joins=joins)


def grpo_run(loss, **columns):
    return run_of(loss=loss, reward=noise(len(loss), 0.2), kl=noise(len(loss), 0.2), **columns)


def findings(subject):
    return {verdict.kind: verdict for verdict in check_curves(subject) if isinstance(verdict, Finding)}


def unchecked(subject):
    return {verdict.kind: verdict.reason for verdict in check_curves(subject) if isinstance(verdict, Unchecked)}
