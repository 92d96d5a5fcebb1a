import numpy as np
import pytest
from published.tables import (
    ACTIONS,
    STATES,
    Table,
    certain_moves,
    every_pair,
    one_hot,
    optimal_q,
    quick_plan,
)

import steadyrl as sr

ALL, PAIRS = np.arange(STATES), STATES * ACTIONS


def exact_samples(method, **settings):
    return method(samples=PAIRS, design=every_pair, **settings)


def random_table(objective, basis, seed=0):
    rng = np.random.default_rng(seed)
    return Table(objective, certain_moves(rng), rng.normal(size=(STATES, ACTIONS)), basis)


@pytest.mark.parametrize(
    ("objective", "stages", "discount"),
    [(sr.FiniteHorizon(5, 0.8), 5, 0.8), (sr.Episodic(7), 7, 1), (sr.Discounted(0.9), 400, 0.9)],
)
def test_with_one_feature_for_each_pair_it_is_value_iteration(objective, stages, discount):
    model = random_table(objective, one_hot(5))
    policy = quick_plan(model, exact_samples(sr.LeastSquares)).policy
    truth = optimal_q(model.transitions, model.rewards, stages, discount)[0]
    np.testing.assert_allclose(policy.q(ALL, 0), truth, atol=1e-3)


@pytest.mark.parametrize("method", [sr.LeastSquares, sr.Lstd])
def test_an_episodic_policy_knows_the_steps_to_go(method):
    model = random_table(sr.Episodic(5), one_hot())
    policy, truth = quick_plan(model, exact_samples(method)).policy, model.rewards
    for time in reversed(range(5)):
        np.testing.assert_allclose(policy.q(ALL, time), truth, atol=1e-5)
        values = truth.mean(1) if method is sr.Lstd else truth.max(1)
        truth = model.rewards + model.transitions @ values


def test_lstd_solves_where_episodic_sweeps_diverge():
    class EpisodicTwoState(sr.problems.TwoState):
        objective = sr.Episodic(200)

    swept = quick_plan(EpisodicTwoState(), sr.LeastSquares(design=both_states))
    solved = quick_plan(EpisodicTwoState(), sr.Lstd(design=both_states))
    assert swept.stopped.startswith("diverged")
    assert solved.stopped == "solved for the fixed point"
    assert abs(solved.policy.q([1])[0, 0]) < 0.1


def test_relative_values_settle_on_a_periodic_chain():
    ring = np.eye(STATES)[np.column_stack([(ALL + 1) % STATES] * ACTIONS)]
    rewards = np.column_stack([ALL, np.full(STATES, 2.0)])
    result = quick_plan(
        Table(sr.Average(), ring, rewards, one_hot()), exact_samples(sr.LeastSquares)
    )
    assert result.stopped.startswith("settled")
    values, best = result.policy.q(ALL).max(1), rewards.max(1)
    np.testing.assert_allclose(values - np.roll(values, -1), best - best.mean(), atol=1e-3)


def two_state_errors(method, seed):
    """The error at the first state after 1, 2, ... stages."""
    result = quick_plan(sr.problems.TwoState(), method, seed=seed)
    return np.abs([result.policy.q([1], time)[0, 0] for time in range(49, -1, -1)]), result


def both_states(stage):
    return [1, 2], [0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_on_two_states_least_squares_grows_at_its_closed_form_rate(seed):
    errors, _ = two_state_errors(sr.LeastSquares(samples=1000, design=both_states), seed)
    rate = (1 * 2 + 2 * 0.99 * 2) / (1**2 + 2**2)
    assert (errors[-1] / errors[-11]) ** 0.1 == pytest.approx(rate, abs=0.005)


def test_a_backward_pass_that_diverges_says_so():
    result = quick_plan(sr.problems.TwoState(horizon=80), sr.LeastSquares(design=both_states))
    assert result.stopped.startswith("diverged")


@pytest.mark.parametrize("seed", range(3))
def test_on_two_states_lavier_stays_within_lemma_2(seed):
    errors, result = two_state_errors(sr.PublishedLavier(samples=1000, anchors=both_states), seed)
    hoeffding = np.sqrt(np.log(2 * 100 / 0.05) / (2 * 500))
    assert result.history[0].extrapolation.largest == pytest.approx(1)
    assert (errors <= hoeffding * np.arange(1, 51)).all()
    assert result.stopped == "all stages were fitted"


class EndlessTwoState(sr.problems.TwoState):
    objective = sr.Discounted(0.99)


def test_sweeps_that_diverge_stop_and_say_so_where_lstd_solves():
    swept = quick_plan(EndlessTwoState(), sr.LeastSquares(design=both_states))
    solved = quick_plan(EndlessTwoState(), sr.Lstd(design=both_states))
    assert swept.stopped.startswith("diverged")
    assert solved.stopped == "solved for the fixed point"
    assert abs(solved.policy.q([1])[0, 0]) < 0.1


def test_overflow_is_an_error():
    model = random_table(sr.FiniteHorizon(40), np.ones((40, STATES, ACTIONS, 1)))
    explosive = exact_samples(sr.Lstd, target=lambda states, time: np.full((len(states), 2), 1e10))
    with pytest.raises(sr.SteadyError, match="diverged past"):
        quick_plan(model, explosive)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("stages", [None, 3])
def test_lstd_matches_its_closed_form(seed, stages):
    rng, discount, count = np.random.default_rng(seed), 0.9, stages or 1
    basis, target = rng.normal(size=(count, STATES, ACTIONS, 3)), rng.dirichlet([1, 1], STATES)
    objective = sr.FiniteHorizon(stages, discount) if stages else sr.Discounted(discount)
    model = random_table(objective, basis, seed)
    method = exact_samples(sr.Lstd, target=lambda states, time: target[states])
    policy = quick_plan(model, method).policy

    # One linear system in the weights of all stages. Without a horizon a stage follows itself.
    placed = np.einsum("tsad,tu->tsaud", basis, np.eye(count)).reshape(count, STATES, ACTIONS, -1)
    follows = np.eye(count, k=1 if stages else 0)
    after = np.einsum("tu,san,nb,unbd->tsad", follows, model.transitions, target, placed)
    here, after = (part.reshape(count * PAIRS, -1) for part in (placed, after))
    rewards = np.tile(model.rewards.ravel(), count)
    weights = np.linalg.solve(here.T @ (here - discount * after), here.T @ rewards)
    found = [policy.q(ALL, time) for time in range(count)]
    np.testing.assert_allclose(found, placed @ weights, atol=1e-5)


def test_batches_add_up_to_the_same_fit():
    model = random_table(sr.FiniteHorizon(2), one_hot(2))
    method = sr.LeastSquares(samples=1001, design=every_pair)
    result = quick_plan(model, method, budget=sr.Budget(seconds=1e6))  # which makes batches small
    assert result.history[0].samples == 2002
    truth = optimal_q(model.transitions, model.rewards, 2)[0]
    np.testing.assert_allclose(result.policy.q(ALL, 0), truth, atol=1e-6)


def test_a_pair_counts_once_for_each_of_its_samples():
    model = random_table(sr.FiniteHorizon(1), np.ones((1, STATES, ACTIONS, 1)))
    method = sr.LeastSquares(samples=400, design=lambda stage: ([0, 0, 0, 1], [0, 0, 0, 0]))
    estimate = quick_plan(model, method).policy.q([0], 0)[0, 0]
    assert estimate == pytest.approx(0.75 * model.rewards[0, 0] + 0.25 * model.rewards[1, 0])
