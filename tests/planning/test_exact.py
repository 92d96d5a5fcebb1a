import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning.models import Listed, Table, cycle, random_tables
from scipy.optimize import linprog

import steadyrl as sr
from steadyrl.problems import LostSales, Perishable

seeded = settings(max_examples=8, deadline=None, derandomize=True)


def solve(chances, rewards, objective):
    return sr.plan(Listed(chances, rewards, objective), sr.Exact())


@pytest.mark.parametrize(
    ("model", "published"),
    [
        (LostSales(1), -4.0407),
        (LostSales(3, 9.0), -6.5314),
        (LostSales(2, demand="geometric"), -10.2402),
        (Perishable(2, "lifo"), -1603.597),
        (Perishable(3, "fifo"), -1479.059),
    ],
)
def test_published_optima(model, published):
    value = sr.plan(model, sr.Exact()).value
    assert value.low == value.high == pytest.approx(published, rel=2e-5)


@seeded
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.5, 0.999]), st.sampled_from([0.0, 0.2]))
def test_discounted_values_match_a_linear_program(seed, discount, ending):
    chances, rewards = random_tables(seed, ending=ending)
    gaps = (discount * chances[..., :5] - np.eye(5)[:, None]).reshape(-1, 5)
    optimum = linprog(np.ones(5), gaps, -rewards.ravel(), bounds=(None, None)).x
    result = solve(chances, rewards, sr.Discounted(discount))
    assert result.policy.q(np.arange(5)).max(1) == pytest.approx(optimum, rel=1e-4, abs=1e-5)


@seeded
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.4]))
def test_average_reward_matches_a_linear_program(seed, ending):
    chances, rewards = random_tables(seed, ending=ending)
    restarting = chances[..., :5] + chances[..., 5:] * np.eye(5)[0]
    balance = np.vstack([(restarting - np.eye(5)[:, None]).reshape(-1, 5).T, np.ones(15)])
    optimum = -linprog(-rewards.ravel(), A_eq=balance, b_eq=np.eye(6)[5]).fun
    assert solve(chances, rewards, sr.Average()).value.mean == pytest.approx(optimum, abs=1e-5)


@pytest.mark.parametrize("objective", [sr.FiniteHorizon(6, 0.9), sr.Episodic(6)])
def test_step_limits_match_backward_induction(objective):
    chances, rewards = random_tables(3, ending=0.3)
    result, values = solve(chances, rewards, objective), np.zeros(6)
    for time in reversed(range(6)):
        q = rewards + objective.discount * chances @ values
        assert result.policy.q(np.arange(5), time) == pytest.approx(q, abs=1e-5)
        values[:5] = q.max(1)
    assert result.value.mean == pytest.approx(values[0], abs=1e-5)


def test_a_long_cycle_is_finished_by_policy_iteration():
    rewards = np.arange(150.0) % 7
    assert solve(*cycle(rewards), sr.Average()).value.mean == pytest.approx(rewards.mean(), 1e-6)


def test_average_reward_picks_the_better_of_two_closed_classes():
    chances = np.eye(4)[[[1, 2], [1, 1], [2, 2]]]
    result = solve(chances, np.array([[100.0, 0], [1, 1], [1.5, 1.5]]), sr.Average())
    assert result.policy.act([0]) == 1
    assert result.value.mean == pytest.approx(1.5, 1e-5)


def test_an_episodic_policy_does_not_dither_without_the_time():
    chances = np.eye(3)[[[0, 1], [1, 2]]]
    result = solve(chances, np.array([[0.0, 0], [0, 1]]), sr.Episodic(50))
    assert list(result.policy.act([0, 1])) == [1, 1]


def test_a_staged_policy_insists_on_a_time_within_the_horizon():
    policy = solve(*random_tables(0), sr.FiniteHorizon(3)).policy
    with pytest.raises(sr.SteadyError, match="depends on the stage"):
        policy.act([0])
    with pytest.raises(sr.SteadyError, match="past the last stage"):
        policy.act([0], time=3)


def test_a_state_that_was_never_reached_gets_an_allowed_action_and_a_warning():
    policy = sr.plan(LostSales(2), sr.Exact()).policy
    states = np.array([[90, 7], [0, 9], [3, 2]])
    with pytest.warns(UserWarning, match="not among the 124 states"):
        assert (policy.act(states) <= [0, 7, 7]).all()
    with pytest.warns(UserWarning, match="not among"):
        mixed = policy.q(states)
    assert policy.extrapolation(states).tolist() == [np.inf, np.inf, 1]
    with warnings.catch_warnings(action="error"):
        assert (policy.q(states[2:]) == mixed[2:]).all()


@pytest.mark.parametrize("method", [sr.Exact(), sr.Lavier()])
def test_a_state_between_listed_ones_is_not_taken_for_listed(method):
    # From 0, only the even states can be reached.
    moves = np.eye(7)[(np.arange(6) + 2) % 6]
    chances, rewards = jnp.stack([moves, moves], 1), jnp.eye(6, 2)
    policy = sr.plan(Listed(chances, rewards, sr.Discounted(0.5)), method).policy
    assert policy.extrapolation(np.arange(6)).tolist() == [1, np.inf] * 3


def test_too_large_a_problem_is_refused_before_it_is_listed():
    seen = []
    with pytest.raises(sr.SteadyError, match="too many states"):
        sr.plan(LostSales(10), sr.Exact(gigabytes=0.02), progress=seen.append)
    assert seen[-1].samples < 50_000


def test_outcomes_are_required_and_checked():
    chances, rewards = random_tables(0)
    with pytest.raises(sr.SteadyError, match="outcomes"):
        sr.plan(Table(chances, rewards, sr.Average()), sr.Exact())
    with pytest.raises(sr.SteadyError, match=r"action 0 in state 0 .* do not sum to 1"):
        solve(chances / 2, rewards, sr.Average())


def test_padding_may_hold_anything():
    class Padded(Listed):
        def outcomes(self, state, action):
            nothing = jnp.array([1.0, jnp.nan])
            return sr.Step(jnp.array([0, 99]), nothing), jnp.array([1.0, 0.0])

    result = sr.plan(Padded(*cycle([1]), sr.Discounted(0.5)), sr.Exact())
    assert result.value.mean == pytest.approx(2)


class Lottery(sr.NumpyModel):
    """Pays its first state once. That is 1 with the given probability, and otherwise 0."""

    num_actions = 1
    objective = sr.FiniteHorizon(1)

    def __init__(self, probability):
        self.probability = probability

    def reset(self, rng):
        return int(self.probability > 0 and rng.random() < self.probability)

    def step(self, rng, state, action):
        return sr.Step(state, state)

    def outcomes(self, state, action):
        return sr.Step([state], [state]), [1.0]


class RarelyElsewhere(Listed):
    def reset(self, key):
        return jnp.asarray(jax.random.bernoulli(key, 1e-6), int)


@pytest.mark.parametrize(
    "model", [Lottery(1e-9), RarelyElsewhere(*random_tables(0), sr.Discounted(0.5))]
)
def test_first_states_that_agree_by_chance_give_no_exact_value(model):
    result = sr.plan(model, sr.Exact())
    assert "exact" not in str(result.value)
    assert "may miss a first state" in result.stopped


@pytest.mark.parametrize("model", [Lottery(0), Listed(*random_tables(0), sr.Discounted(0.5))])
def test_a_reset_without_noise_gives_an_exact_value(model):
    assert "exact" in str(sr.plan(model, sr.Exact()).value)


def test_drawn_first_states_give_the_interval_of_their_values():
    value = sr.plan(Lottery(0.3), sr.Exact()).value
    assert value.low < 0.3 < value.high
    assert value.high - value.low == pytest.approx(2 * 1.96 * np.sqrt(0.21 / 65_536), 0.02)


@pytest.mark.parametrize("objective", [sr.Discounted(0.9), sr.Average()])
@pytest.mark.parametrize("trap", [False, True])
def test_a_huge_penalty_that_can_be_avoided_changes_nothing(objective, trap):
    chances, rewards = random_tables(1, actions=2)
    wanted = solve(chances, rewards, objective).value.mean
    # The third action pays the penalty and stays, or leads to a sixth state that pays it for ever.
    wider, penalised = np.zeros((6, 3, 7)), np.full((6, 3), -1e12)
    wider[:5, :2, :6], penalised[:5, :2] = chances, rewards
    wider[:5, 2], wider[5, :, 5] = np.eye(7)[5] if trap else np.eye(7)[:5], 1
    assert solve(wider, penalised, objective).value.mean == pytest.approx(wanted, 1e-5)


def test_a_long_run_average_leaves_out_a_huge_first_reward():
    value = solve(np.eye(3)[[[1], [1]]], np.array([[1e9], [2.0]]), sr.Average()).value
    assert value.mean == pytest.approx(2, 1e-5)


def test_a_chain_that_mixes_too_slowly_has_no_exact_average():
    chances = np.array([[[1, 1e-11, 0]], [[0, 1, 0]]])
    model = Listed(chances, np.array([[1.0], [0.0]]), sr.Average())
    assert "exact" not in str(sr.plan(model, sr.Exact(), evaluation_steps=1000).value)


def test_states_that_look_alike_earn_what_the_policy_earns():
    class Blind(Listed):
        hidden_state = False

        def observe(self, state):
            return 0 * state

    model = Blind(np.eye(3)[[[1, 1], [0, 0]]], np.eye(2), sr.Discounted(0.0))
    result = sr.plan(model, sr.Exact(), evaluation_steps=1000)
    assert "exact" not in str(result.value)
    assert result.value.mean == 1 - result.policy.act([0])[0]
