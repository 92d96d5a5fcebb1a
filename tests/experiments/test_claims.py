import math

import numpy as np
import pytest
from scipy import stats

from steadyrl.experiments.claims import Claim, Finding, Range
from steadyrl.experiments.curves import Curves, join, margin
from steadyrl.experiments.learning_runs import speed_claim, steps_to

STEPS = np.logspace(0, 4, 41)


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((2, 3), "reproduced"),
        ((0, 2), "inconclusive"),
        ((0, 9), "inconclusive"),
        ((5, 9), "not reproduced"),
        ((1, 1), "not reproduced"),
        ((math.nan, math.nan), "inconclusive"),
    ],
)
def test_a_verdict_compares_the_interval_with_the_expected_range(interval, verdict):
    assert Finding("", "", Range(1, 4), interval[0], Range(*interval)).verdict == verdict


def test_intervals_agree_with_students():
    values = np.random.default_rng(0).normal(size=(400, 1))
    low, high = stats.ttest_1samp(values[:, 0], 0).confidence_interval()
    assert margin(values) == pytest.approx((high - low) / 2)
    claim = Claim("", "", lambda data: data["a"].mean[0], Range())
    assert claim.judge({"a": Curves.of([0], values)}).interval == pytest.approx(
        (low, high), abs=0.02
    )


def test_matched_runs_stay_paired():
    noise = 100 * np.random.default_rng(0).normal(size=(20, 1))
    data = {"a": Curves.of([0], noise + 1), "b": Curves.of([0], noise)}
    claim = Claim("", "", lambda data: data["a"].mean[0] - data["b"].mean[0], Range(low=0))
    assert claim.judge(data).interval == pytest.approx((1, 1))


def test_joining_keeps_the_order_of_runs():
    parts = [{"a": Curves.of([0], [1])}, {"b": Curves.of([0], [2]), "a": Curves.of([0], [3])}]
    assert join(parts)["a"].y.tolist() == [[1], [3]]


def learning(delay):
    """Reaches a reward of k after `delay` × 10ᵏ steps."""
    return Curves.of(STEPS, np.log10(STEPS / delay))


def test_steps_to_a_level_fall_between_snapshots():
    assert steps_to(learning(3), 2) == pytest.approx(300)
    assert steps_to(learning(3), 4) == math.inf


@pytest.mark.parametrize(
    ("fast", "slow", "expected", "verdict"),
    [
        (1, 3, Range.about(3), "reproduced"),
        (3, 1, Range.about(3), "not reproduced"),
        (1, 1e3, Range(low=10), "reproduced"),  # never gets there, in 100 times the steps
        (1, 1e3, Range.about(3), "not reproduced"),
        (50, 1e3, Range(low=10), "inconclusive"),  # never gets there, in twice the steps
        (1e3, 1, Range(low=10), "not reproduced"),
        (1e3, 1e3, Range(low=10), "inconclusive"),
    ],
)
def test_claims_on_speed_know_what_a_short_run_cannot_show(fast, slow, expected, verdict):
    claim = speed_claim("", "fast", "slow", 2, expected)
    assert claim.judge({"fast": learning(fast), "slow": learning(slow)}).verdict == verdict
