import numpy as np
import pytest

from tests.findings.drawn_curves import changed, falling, findings, grpo_run, noise, run_of, unchecked

LATE = slice(120, None)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0])
@pytest.mark.parametrize("name", ["loss", "embedding_loss"])
def test_a_loss_that_stays_non_finite_or_drops_to_zero(name, value):
    found = findings(run_of(**{name: changed(falling(), LATE, value)}))
    assert list(found) == ["diverged"]
    assert (found["diverged"].step, found["diverged"].severity, found["diverged"].metric) == (121, "error", name)


def test_zeros_beside_a_lost_gradient_are_nan_however_small_the_loss_was():
    run = run_of(loss=changed(falling() / 1000, LATE, 0), grad_norm=changed(noise(200, 0.1), LATE, np.nan))
    assert findings(run)["diverged"].message == "Loss has been logged as 0.0, which hides NaN, since step 121."


def test_a_loss_that_rounds_to_zero_has_converged():
    assert not findings(run_of(loss=np.round(2 * np.exp(-np.arange(200) / 10), 4)))


@pytest.mark.parametrize("count", [40, 200, 50_000])
def test_a_jump_that_stays_is_placed_exactly(count):
    start = count * 3 // 5
    found = findings(run_of(loss=changed(falling(count), slice(start, None), 6 * noise(count - start, 0.05))))
    assert {kind: finding.step for kind, finding in found.items()} == {"diverged": start + 1}


def test_a_gradual_rise_is_placed_near_its_start():
    loss = falling()
    loss[LATE] *= np.exp(np.arange(80) / 20)
    assert 118 <= findings(run_of(loss=loss))["diverged"].step <= 128


def test_a_negative_loss_can_blow_up():
    assert findings(run_of(loss=changed(falling() - 5, LATE, 10)))["diverged"].step == 121


def test_an_explosion_needs_only_two_points():
    assert findings(run_of(loss=[*falling(), 50, 4000]))["diverged"].step == 201


@pytest.mark.parametrize("end", [[9], [9, 4], [3, 3], [9, 7, 4, 3, 2]])
def test_a_jump_at_the_very_end_may_yet_pass(end):
    assert not findings(run_of(loss=[*falling(), *end], max_steps=1000))


def test_one_nan_at_the_end_needs_a_witness():
    loss = [*falling(), np.nan]
    assert list(findings(run_of(loss=loss))) == ["non_finite"]
    assert list(findings(run_of(loss=loss, eval_loss=[1, np.nan]))) == ["diverged"]


def test_a_modest_rise_at_a_resume_is_new_data():
    loss = changed(falling(), LATE, 1.3)
    assert "diverged" in findings(run_of(loss=loss))
    assert not findings(run_of(loss=loss, joins=[120]))


def test_an_earlier_spike_is_its_own_finding():
    found = findings(run_of(loss=changed(changed(falling(), 60, 9), LATE, np.nan)))
    assert {kind: finding.step for kind, finding in found.items()} == {"diverged": 121, "spike": 61}


@pytest.mark.parametrize("loss", [changed(falling(), LATE, 0), np.zeros(200), -falling(), np.linspace(0, 0.5, 200)])
def test_grpo_loss_may_be_zero_negative_or_rising(loss):
    assert not findings(grpo_run(loss))


def test_grpo_diverges_when_nan_stays():
    lost = changed(noise(200, 0.1), LATE, np.nan)
    assert findings(grpo_run(lost))["diverged"].step == 121
    assert findings(grpo_run(np.zeros(200), grad_norm=lost))["diverged"].step == 121


def test_without_a_loss_the_gradient_norm_tells():
    assert findings(run_of(grad_norm=changed(noise(200, 0.1), LATE, np.nan)))["diverged"].metric == "grad_norm"


def test_too_few_values():
    assert unchecked(run_of(loss=[3, 2]))["diverged"] == "needs 5 loss values, and the run has 2"


@pytest.mark.parametrize("end", [[5000, 4000], [5000, 100]])
def test_a_run_that_ends_on_two_huge_values(end):
    found = findings(run_of(loss=[*falling(), *end]))["diverged"]
    assert (found.step, found.evidence["after"]) == (201, end[-1])


@pytest.mark.parametrize(("settles_at", "max_steps"), [(7, None), (7, 5000), (1.8, None)])
def test_a_blow_up_that_subsides_to_a_high_level(settles_at, max_steps):
    loss = changed(falling(1000), slice(500, None), settles_at + 200 * np.exp(-np.arange(500) / 70))
    assert {kind: one.step for kind, one in findings(run_of(loss=loss, max_steps=max_steps)).items()} == {
        "diverged": 501
    }


def test_a_lasting_jump_to_twice_a_falling_loss():
    loss = 3 * np.exp(-np.arange(1000) / 300)
    assert findings(run_of(loss=changed(loss, slice(600, None), 2 * loss[600]) * noise(1000, 0.02)))["diverged"]


@pytest.mark.parametrize("value", [np.nan, 0.0])
@pytest.mark.parametrize("alive", [150, 198, 199])
def test_one_plausible_value_does_not_revive_a_run(value, alive):
    loss = changed(changed(falling(), LATE, value), alive, 0.7)
    found = findings(run_of(loss=loss, grad_norm=changed(noise(200, 0.1), LATE, np.nan)))
    assert {kind: finding.step for kind, finding in found.items()} == {"diverged": 121}
    assert "nearly always" in found["diverged"].message


def test_a_run_that_recovers_from_nan_has_not_diverged():
    assert list(findings(run_of(loss=changed(falling(), slice(60, 190), np.nan)))) == ["non_finite"]


def test_a_lost_gradient_tells_unless_the_loss_falls_on():
    norm = changed(noise(200, 0.1), slice(40, None), np.nan)
    stuck = changed(falling(), slice(40, None), 1.1 * noise(160, 0.05))
    assert findings(run_of(loss=stuck, grad_norm=norm))["diverged"].step == 41
    assert list(findings(run_of(loss=falling(), grad_norm=norm))) == ["non_finite"]
