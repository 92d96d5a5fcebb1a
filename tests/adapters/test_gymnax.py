"""gymnax environments as models."""

import jax
import numpy as np
import pytest

import steadyrl as sr
from steadyrl.planning.plan import plannable

gymnax = pytest.importorskip("gymnax")
purerl = pytest.importorskip("gymnax.wrappers.purerl")
compat = pytest.importorskip("gymnax.wrappers.compat")
CartPole = type(gymnax.make("CartPole-v1")[0])


def test_a_time_limit_truncates_and_keeps_the_last_observation():
    env, params = gymnax.make("MountainCar-v0")
    params = params.replace(max_steps_in_episode=1)
    model, key = sr.from_gymnax(env, params), jax.random.key(0)
    state = model.reset(key)
    step = model.step(key, state, 2)
    assert (bool(step.terminated), bool(step.truncated)) == (False, True)
    last = env.step(key, state[0], 2, params)[-1]["final_observation"]
    assert np.allclose(model.observe(step.state), last)


def test_a_rule_is_evaluated_and_planning_is_allowed():
    model = sr.from_gymnax("CartPole-v1", max_steps_in_episode=60)
    balanced = sr.evaluate(model, lambda seen: (seen[2] + seen[3] > 0) * 1, steps=500)
    assert balanced.mean == 60
    assert plannable(model).spec.num_actions == 2


def test_continuous_actions_keep_their_bounds():
    low, high = sr.from_gymnax("Pendulum-v1").action_bounds
    assert (low.tolist(), high.tolist()) == ([-2], [2])


def test_unknown_names_are_a_users_mistake():
    with pytest.raises(sr.SteadyError, match="cannot make"):
        sr.from_gymnax("Nothing-v0")
    with pytest.raises(sr.SteadyError, match="has no weight"):
        sr.from_gymnax("CartPole-v1", weight=2)


def balance(seen):
    return (seen[2] + seen[3] > 0) * 1


def test_sticky_actions_take_effect():
    env = CartPole()
    stuck = sr.evaluate(sr.from_gymnax(purerl.StickyActionWrapper(env, 1.0)), balance, steps=1500)
    always_left = sr.evaluate(sr.from_gymnax(env), lambda _: 0, steps=1500)
    assert stuck.mean == pytest.approx(always_left.mean, abs=0.3)


class Doubled(CartPole):
    def step(self, key, state, action, params=None):
        seen, state, reward, *rest = super().step(key, state, action, params)
        return seen, state, 2 * reward, *rest


def test_a_subclass_that_overrides_step_takes_effect():
    model = sr.from_gymnax(Doubled(), max_steps_in_episode=20)
    assert sr.evaluate(model, balance, steps=100).mean == 40


def test_a_wrapped_environment_keeps_its_state_at_a_truncation():
    env, params = gymnax.make("MountainCar-v0")
    params = params.replace(max_steps_in_episode=1)
    model, key = sr.from_gymnax(purerl.LogWrapper(env), params), jax.random.key(0)
    state = model.reset(key)
    step = model.step(key, state, 2)
    seen, after, *_ = env.step_env(key, state[0].env_state, 2, params)
    assert (bool(step.terminated), bool(step.truncated)) == (False, True)
    assert np.allclose(model.observe(step.state), seen)
    assert step.state[0].env_state.velocity == pytest.approx(after.velocity)


def test_the_old_form_of_step_is_refused():
    with pytest.raises(sr.SteadyError, match="leave that wrapper out"):
        sr.evaluate(sr.from_gymnax(compat.LegacyStepAPIWrapper(CartPole())), balance, steps=10)


class TwoRewards(CartPole):
    def step_env(self, key, state, action, params):
        seen, state, reward, *rest = super().step_env(key, state, action, params)
        return seen, state, reward * np.ones(2), *rest


def test_a_vector_reward_is_refused():
    with pytest.raises(sr.SteadyError, match="reward"):
        sr.evaluate(sr.from_gymnax(TwoRewards()), balance, steps=10)
