import numpy as np
import pytest

from tests.findings.drawn_curves import changed, falling, findings, noise, run_of


@pytest.mark.parametrize(
    ("where", "severity", "step"),
    [
        ([50], "info", 51),
        (slice(8), "info", 1),
        (slice(9, None, 10), "warning", 10),
        (slice(185, None), "warning", 186),
    ],
)
def test_gradient_overflow_is_routine_while_it_is_rare(where, severity, step):
    found = findings(run_of(loss=falling(), grad_norm=changed(noise(200, 0.1), where, np.inf)))
    assert [(one.kind, one.severity, one.step) for one in found.values()] == [("non_finite", severity, step)]


def test_a_nan_loss_outranks_an_earlier_overflow():
    run = run_of(loss=changed(falling(), 99, np.nan), grad_norm=changed(noise(200, 0.1), 0, np.inf))
    found = findings(run)["non_finite"]
    assert (found.severity, found.message) == ("warning", "Loss was NaN once, at step 100.")
    assert found.evidence["counts"] == {"loss": 1, "grad_norm": 1}


def test_a_nan_evaluation():
    found = findings(run_of(loss=falling(), eval_loss=[1, np.nan, 0.5, 0.5]))["non_finite"]
    assert (found.severity, found.step, found.metric) == ("warning", 100, "eval_loss")


def test_only_what_came_before_a_divergence_counts():
    found = findings(run_of(loss=changed(falling(), [20, *range(120, 200)], np.nan)))
    assert (found["diverged"].step, found["non_finite"].evidence["steps"]) == (121, [21])
