"""gymnax environments as models."""

import jax
import numpy as np
import pytest

import steadyrl as sr
from steadyrl.planning.plan import plannable

gymnax = pytest.importorskip("gymnax")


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
    assert plannable(model).contract.num_actions == 2


def test_continuous_actions_keep_their_bounds():
    low, high = sr.from_gymnax("Pendulum-v1").action_bounds
    assert (low.tolist(), high.tolist()) == ([-2], [2])


def test_unknown_names_are_a_users_mistake():
    with pytest.raises(sr.SteadyError, match="cannot make"):
        sr.from_gymnax("Nothing-v0")
    with pytest.raises(sr.SteadyError, match="has no weight"):
        sr.from_gymnax("CartPole-v1", weight=2)
