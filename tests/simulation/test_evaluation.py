import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning.models import Regulator, Table, cycle, random_tables

import steadyrl as sr


class Coin(sr.Model):
    """Pays the action plus noise, and ends with chance 0.1 by termination or truncation."""

    objective: object
    cut: bool = False
    num_actions = 3

    def reset(self, key):
        return 0.0

    def step(self, key, state, action):
        noise, ending = jax.random.split(key)
        ends = jax.random.bernoulli(ending, 0.1)
        flags = (False, ends) if self.cut else (ends, False)
        return sr.Step(state, action + jax.random.normal(noise), *flags)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("objective", "truth"),
    [
        (sr.Discounted(0.9), 1 / (1 - 0.81)),
        (sr.FiniteHorizon(3, 0.5), 1 + 0.45 + 0.45**2),
        (sr.Episodic(10**6), 10),
        (sr.Average(), 1),
    ],
)
def test_each_objective_matches_its_closed_form(objective, truth, cut):
    value = sr.evaluate(Coin(objective, cut), lambda state: 1, steps=60_000)
    assert abs(value.mean - truth) < value.high - value.low < 0.08 * truth


def test_intervals_cover_the_truth_about_95_times_in_100():
    chances, rewards = random_tables(0, actions=1)
    truth = np.linalg.solve(np.eye(5) - 0.5 * chances[:, 0, :5], rewards[:, 0])[0]
    model = Table(chances, rewards, sr.Discounted(0.5))
    policy = sr.plan(model, budget=sr.Budget(calls=20_000)).policy
    values = [sr.evaluate(model, policy, seed, steps=500) for seed in range(150)]
    assert 0.89 <= np.mean([value.low <= truth <= value.high for value in values]) <= 0.99


def test_common_noise_cancels_in_a_difference():
    both = sr.compare(Coin(sr.Average()), {"one": lambda _: 1, "two": lambda _: 2}, steps=20_000)
    difference = both.difference("one", "two")
    assert both.best == "two"
    assert (difference.low, difference.high) == pytest.approx((-1, -1))
    assert both["one"].high - both["one"].low > 0.01
    assert "minus two" in str(both)


def test_a_drifting_average_has_no_interval():
    value = sr.evaluate(Regulator(objective=sr.Average()), lambda _: 2, steps=4000)
    assert value.drifting and math.isnan(value.low) and "drifting" in str(value)


def test_a_slow_start_is_waited_out():
    class Cooling(Regulator):
        def step(self, key, state, action):
            return sr.Step(0.97 * state, 1 + state[0])

    value = sr.evaluate(Cooling(objective=sr.Average()), lambda _: 0, steps=4000)
    assert not value.drifting
    assert value.mean == pytest.approx(1, abs=1e-3)


def test_rules_may_use_time_python_and_their_own_randomness():
    model = Coin(sr.FiniteHorizon(2))
    rules = {
        "timed": lambda state, time: time,
        "python": lambda state, time=None: 1 if time > 0 and state == 0 else 0,
        "random": lambda state, rng=random.Random(0): rng.choice([0, 2]),  # noqa: B008
    }
    values = sr.compare(model, rules, steps=20_000)
    assert values["timed"].mean == pytest.approx(values["python"].mean)
    assert values["timed"].mean == pytest.approx(0.9, abs=0.05)
    assert values["random"].mean == pytest.approx(1.9, abs=0.06)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda _: 3, "not an index from 0 to 2"),
        (lambda _: 0.5, "not an index"),
        (lambda _: jnp.zeros(2), "one action"),
        (lambda _: None, "one action"),
        ("best", "A policy is"),
    ],
)
def test_a_bad_rule_is_named(rule, message):
    with pytest.raises(sr.SteadyError, match=message):
        sr.evaluate(Regulator(), rule, steps=100)


def test_a_policy_for_another_model_is_refused():
    policy = sr.plan(Table(*cycle([1, 2]), sr.Average()), budget=sr.Budget(calls=20_000)).policy
    with pytest.raises(sr.SteadyError, match="does not fit"):
        sr.evaluate(Regulator(), policy)
    with pytest.raises(sr.SteadyError, match="batch"):
        policy.act(np.zeros((2, 3)))


def test_a_subclass_of_policy_is_evaluated():
    class Alternating(sr.Policy):
        def initial_memory(self, count=1):
            return np.zeros((count, 1))

        def decide(self, view, memory, time, rng):
            return memory[:, 0].astype(int), 1 - memory

    class Paying(Coin):
        def step(self, key, state, action):
            return sr.Step(state, jnp.asarray(action, float))

    assert sr.evaluate(Paying(sr.FiniteHorizon(5)), Alternating(), steps=100).mean == 2


def test_a_policy_for_other_bounds_is_refused():
    class Dial(Coin):
        action_bounds: tuple = (99.0, 100.0)
        num_actions = None

        def step(self, key, state, action):
            return sr.Step(state, action)

    policy = sr.learn(Dial(sr.Episodic(1)), sr.OlPomdp(), steps=10).policy
    with pytest.raises(sr.SteadyError, match="does not fit"):
        sr.evaluate(Dial(sr.Episodic(1), action_bounds=(0.0, 1.0)), policy)
