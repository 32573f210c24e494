import numpy as np
import pytest

from benchmarks.planted_runs import subject_from
from tests.findings.drawn_curves import falling, findings, noise, run_of, unchecked


@pytest.mark.parametrize("count", [10, 100, 100_000])
@pytest.mark.parametrize("share", [0, 0.01, 0.2])
def test_a_flat_loss(count, share):
    assert list(findings(run_of(loss=2.3 * noise(count, share)))) == ["not_learning"]


def test_a_loss_that_creeps_up():
    assert list(findings(run_of(loss=np.linspace(2, 2.2, 200) * noise(200, 0.02)))) == ["not_learning"]


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param(np.linspace(2, 1.9, 20_000) * noise(20_000, 0.2), id="slow fall under much noise"),
        pytest.param(np.append([4, 3], noise(5000, 0.1)), id="plateau after two steps"),
        pytest.param(falling() - 10, id="negative"),
    ],
)
def test_a_real_fall(loss):
    assert not findings(run_of(loss=loss))


def test_an_evaluation_that_improves_shows_learning():
    assert not findings(run_of(loss=noise(200, 0.3), eval_accuracy=[0.3, 0.6, 0.8, 0.8]))


def test_the_first_steps_of_a_long_run_are_not_judged():
    run = run_of(loss=noise(200, 0.1), max_steps=10_000)
    assert not findings(run)
    assert unchecked(run)["not_learning"] == "needs 500 steps to call a flat loss a fault, and the run has 200"
    assert "not_learning" in findings(run_of(loss=noise(600, 0.1), max_steps=10_000))


def test_a_warm_up_is_not_judged():
    run = run_of(loss=noise(600, 0.1), learning_rate=np.linspace(0, 1e-4, 600), max_steps=10_000)
    assert unchecked(run)["not_learning"] == "needs the warm-up to be over"


def test_the_log_of_a_late_session_is_not_judged():
    run = subject_from({"loss": (np.arange(5000, 5200), noise(200, 0.1))})
    assert unchecked(run)["not_learning"] == "needs the start of the run, and the loss begins at step 5,000"


def test_a_run_without_a_loss_says_what_was_not_checked():
    run = run_of(reward=noise(200, 0.1))
    assert (findings(run), list(unchecked(run))) == ({}, ["diverged", "spike", "not_learning"])


def test_a_loss_that_was_always_zero_points_at_the_labels():
    found = findings(run_of(loss=np.zeros(200), grad_norm=np.zeros(200)))["not_learning"]
    assert found.message == "Loss has been exactly 0 throughout, up to step 200."
    assert "labels are masked" in found.advice
