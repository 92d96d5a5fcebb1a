import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from published.tables import (
    ACTIONS,
    STATES,
    Table,
    approximation_error,
    certain_moves,
    every_pair,
    optimal_q,
    quick_plan,
    value_of,
)

import steadyrl as sr

ALL = np.arange(STATES)
generated = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


def first_pairs(count):
    return lambda stage: tuple(part[:count] for part in every_pair(stage))


def one_stage(rng, vectors, rewards):
    """Certain rewards and no future, so anchor values are exact."""
    basis = vectors.reshape(1, STATES, ACTIONS, -1)
    return Table(sr.FiniteHorizon(1), certain_moves(rng), rewards.reshape(STATES, ACTIONS), basis)


@generated
@given(seeds, st.sampled_from([0, 0.01, 1]), st.integers(3, 8))
def test_lemma_1_bounds_the_error_with_exact_anchor_values(seed, misfit, anchors):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(STATES * ACTIONS, 3))
    rewards = vectors @ rng.normal(size=3) + misfit * rng.normal(size=len(vectors))
    model = one_stage(rng, vectors, rewards)
    policy = quick_plan(model, sr.PublishedLavier(samples=8, anchors=first_pairs(anchors))).policy
    amplification = policy.extrapolation(ALL, 0).max()
    error = np.abs(policy.q(ALL, 0) - model.rewards).max()
    rounding = 1e-6 * amplification
    assert error <= (1 + amplification) * approximation_error(vectors, rewards) + rounding


@generated
@given(seeds, st.integers(2, 5))
def test_proposition_1_no_amplification_inside_the_convex_hull(seed, size):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(5, size))
    vectors = np.vstack([corners, rng.dirichlet(np.ones(5), STATES * ACTIONS - 5) @ corners])
    model = one_stage(rng, vectors, rng.normal(size=len(vectors)))
    policy = quick_plan(model, sr.PublishedLavier(samples=5, anchors=first_pairs(5))).policy
    assert policy.extrapolation(ALL, 0).max() <= 1 + 1e-7


@generated
@given(seeds, st.sampled_from([1.0, 1.2, 3.0]))
def test_greedy_anchors_meet_the_target_amplification(seed, target):
    rng = np.random.default_rng(seed)
    model = one_stage(rng, rng.normal(size=(STATES * ACTIONS, 3)), np.zeros(STATES * ACTIONS))
    result = quick_plan(model, sr.PublishedLavier(amplification=target, candidates=every_pair))
    assert result.policy.extrapolation(ALL, 0).max() <= target + 1e-6
    assert result.history[0].anchors < STATES * ACTIONS


def test_anchor_values_are_mean_backups_of_the_next_stage():
    rng, stages, discount = np.random.default_rng(0), 4, 0.9
    moves, rewards = certain_moves(rng), rng.normal(size=(STATES, ACTIONS))
    truth = optimal_q(moves, rewards, stages, discount)
    basis = np.stack([truth, rng.random(truth.shape)], -1)
    model = Table(sr.FiniteHorizon(stages, discount), moves, rewards, basis)
    policy = quick_plan(model, sr.PublishedLavier(samples=50, candidates=every_pair)).policy
    np.testing.assert_allclose([policy.q(ALL, t) for t in range(stages)], truth, atol=1e-5)


HORIZON, AMPLIFICATION, ACCURACY, FAILURE = 2, 1.1, 0.05, 0.05


def theorem_problem(seed, scale=1.0):
    """Rewards and values in [0, 1], and features in which Q* is nearly linear."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.full(STATES, 0.3), (STATES, ACTIONS))
    rewards = rng.permuted(np.tile([0.05, 0.45], (STATES, 1)), axis=1) + 0.04 * rng.random((6, 2))
    truth = optimal_q(moves, rewards, HORIZON)
    blurred = truth + 1e-3 * rng.uniform(-1, 1, truth.shape)
    basis = np.stack([blurred, rng.random(truth.shape)], -1)
    errors = [approximation_error(*stage) for stage in zip(basis, truth, strict=True)]
    model = Table(sr.FiniteHorizon(HORIZON), moves, scale * rewards, basis, coins=scale == 1)
    guarantee = sr.Guarantee(accuracy=ACCURACY, failure=FAILURE, approximation_error=max(errors))
    return model, truth, errors, guarantee


@pytest.mark.parametrize("seed", range(3))
def test_algorithm_1_meets_theorem_1_and_lemma_2(seed):
    model, truth, errors, guarantee = theorem_problem(seed)
    method = sr.PublishedLavier(
        samples=guarantee, amplification=AMPLIFICATION, candidates=every_pair
    )
    result = quick_plan(model, method, seed=seed)

    anchors, total = sum(len(fit.values) for fit in result.policy.fits), AMPLIFICATION**HORIZON
    each = math.ceil(HORIZON**4 * total**2 * math.log(2 * anchors / FAILURE) / ACCURACY**2)
    assert result.history[0].samples == each * anchors
    assert result.bound == pytest.approx(ACCURACY + 4 * HORIZON**2 * total * max(errors))

    value = value_of(result.policy, model.transitions, model.rewards, HORIZON)
    assert truth[0, 0].max() - value[0] <= result.bound
    assert result.bound < np.ptp(truth[0, 0])  # so a wrong first action would break it

    estimation, bias = math.sqrt(math.log(2 * anchors / FAILURE) / (2 * each)), 0.0
    for stage in reversed(range(HORIZON)):
        q, norm = result.policy.q(ALL, stage), result.policy.extrapolation(ALL, stage).max()
        bound = (1 + norm) * errors[stage] + norm * estimation + norm * bias
        assert np.abs(q - truth[stage]).max() <= bound
        bias = np.abs(q.max(1) - truth[stage].max(1)).max()


@pytest.mark.parametrize(
    ("scale", "design", "reason"),
    [
        (-1.0, {"candidates": every_pair}, "a reward lay outside"),
        (2.0, {"candidates": every_pair}, "a value lay outside"),
        (1.0, {"anchors": first_pairs(2)}, "above the amplification"),
    ],
)
def test_the_bound_is_withheld_when_an_assumption_fails(scale, design, reason):
    model, _, _, guarantee = theorem_problem(0, scale)
    result = quick_plan(model, sr.PublishedLavier(samples=guarantee, **design))
    assert result.bound is None
    assert reason in result.stopped


def test_a_guarantee_out_of_reach_is_refused_before_sampling():
    guarantee = sr.Guarantee(accuracy=0.01, approximation_error=0)
    for amplification in (1.0, 1e30):
        method = sr.PublishedLavier(samples=guarantee, amplification=amplification)
        with pytest.raises(sr.SteadyError, match="This guarantee needs"):
            sr.plan(sr.problems.TwoState(), method)


def test_a_state_outside_the_span_is_reported():
    model, *_ = theorem_problem(0)
    result = quick_plan(model, sr.PublishedLavier(anchors=first_pairs(1)))
    assert "outside the anchors' span" in result.stopped
    assert np.isinf(result.policy.extrapolation(ALL, 1)).all()


def test_other_objectives_are_refused():
    with pytest.raises(sr.SteadyError, match="needs a FiniteHorizon"):
        sr.plan(sr.problems.LostSales(), sr.PublishedLavier())


@pytest.mark.parametrize(
    "settings",
    [
        {"samples": 0},
        {"amplification": 0.9},
        {"amplification": math.nan},
        {"anchors": [1, 2]},
        {"anchors": every_pair, "candidates": every_pair},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(sr.SteadyError):
        sr.PublishedLavier(**settings)
