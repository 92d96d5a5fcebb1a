"""The default's choice of method, and what listed states must get right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning.models import Regulator

import steadyrl as sr


class Insure(sr.Model):
    """Insuring costs 1. Without it, a catastrophe costs 10 a step on average."""

    chance: float
    num_actions = 2
    objective = sr.Average()

    def reset(self, key):
        return 0.0

    def step(self, key, state, insure):
        struck = jax.random.uniform(key) < self.chance
        return sr.Step(state, jnp.where(insure, -1, -10 / self.chance * struck))


@pytest.mark.parametrize("seed", range(2))
def test_a_catastrophe_of_one_in_a_million_is_insured_against(seed):
    result = sr.plan(Insure(1e-6), seed=seed)
    assert result.policy.act([0]) == [1]
    assert "exact" not in str(result.value)
    assert "an event rarer than 1 in" in result.stopped


@pytest.mark.slow
def test_it_is_insured_against_between_anchors_too():
    class Drifting(Insure):
        def step(self, key, state, insure):
            moved = 0.5 * state + jax.random.normal(jax.random.fold_in(key, 1))
            return super().step(key, state, insure)._replace(state=moved)

    result = sr.plan(Drifting(2e-6))
    assert isinstance(result.method, sr.Lavier)
    assert result.value.mean == -1


@pytest.mark.slow
def test_sampling_goes_on_until_noisy_arms_are_told_apart():
    class Arms(Insure):
        def step(self, key, state, arm):
            return sr.Step(state, arm + 100 * jax.random.normal(key, (2,))[arm])

    for seed in range(3):
        result = sr.plan(Arms(0), seed=seed, evaluation_steps=1000)
        assert np.diff(result.policy.q([0])) == pytest.approx(1, abs=0.6)
        assert "not told apart" not in result.stopped
    assert "not told apart" in sr.plan(Arms(0), budget=sr.Budget(calls=10_000)).stopped


def test_the_result_names_the_method():
    assert isinstance(sr.plan(sr.problems.LostSales(1)).method, sr.Exact)
    assert isinstance(sr.plan(Regulator(), budget=sr.Budget(calls=20_000)).method, sr.Lavier)


class Shelf(sr.Model):
    """Fill each of two bins up to 2, and sell one from each."""

    action_space = sr.Integers(0, 2, shape=2)
    objective = sr.FiniteHorizon(3)

    def reset(self, key):
        return jnp.array([0, 2])

    def allowed(self, stock):
        return 0, 2 - stock

    def step(self, key, stock, orders):
        sold = jnp.minimum(stock + orders, 1)
        return sr.Step(stock + orders - sold, 5 * sold.sum() - 2 * jnp.count_nonzero(orders))

    def outcomes(self, stock, orders):
        step = self.step(None, stock, orders)
        return sr.Step(step.state[None], step.reward), jnp.ones(1)


def test_small_vectors_of_integers_are_solved_exactly(tmp_path):
    result = sr.plan(Shelf(), out=tmp_path)
    assert result.value.mean == 6 * 5 - 3 * 2
    assert isinstance(result.method, sr.Exact)
    assert sr.evaluate(Shelf(), sr.load(tmp_path, Shelf()), steps=100).mean == result.value.mean


def test_lavier_takes_a_real_action_within_its_limits():
    class Aim(sr.NumpyModel):
        action_space = sr.Reals(-2, 2)
        objective = sr.FiniteHorizon(1)

        def reset(self, rng):
            return rng.uniform(-1, 1)

        def allowed(self, target):
            return -2, 0.5

        def step(self, rng, target, action):
            return sr.Step(target, -((action - target) ** 2))

    policy = sr.plan(Aim(), sr.Lavier(), budget=sr.Budget(calls=60_000)).policy
    assert policy.act([-0.7, 0.1, 0.9], time=0) == pytest.approx([-0.7, 0.1, 0.5], abs=0.08)


@pytest.mark.parametrize("method", [sr.Lavier(), sr.Exact(), sr.LeastSquares()])
def test_a_method_that_tries_every_action_refuses_too_many(method):
    with pytest.raises(sr.SteadyError, match="at most 4,096 actions"):
        sr.plan(sr.problems.Serial(), method)
