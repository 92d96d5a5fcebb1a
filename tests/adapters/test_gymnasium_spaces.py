"""Every kind of action space, in both directions."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import steadyrl as sr
from steadyrl.simulation.checks import check
from steadyrl.simulation.environments import environment_of

SPACES = [
    (spaces.MultiDiscrete([4, 3], start=[1, 0]), [2, 1], 4),
    (spaces.MultiBinary(3), [1, 0, 1], 2),
    (spaces.Box(0, 9, (2,), np.int32), [9, 2], 11),
    (spaces.Box(-np.inf, np.inf, (1,)), [-1e6], -1e6),
    (
        spaces.Dict(on=spaces.Discrete(2), level=spaces.Box(0, 1, (1,))),
        {"on": 1, "level": [0.5]},
        1.5,
    ),
    (spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]), (0, [1, 1]), 1),
]


class Summing(gym.Env):
    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, space, info=None):
        self.action_space, self.info = space, info or {}

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        parts = action.values() if isinstance(action, dict) else action
        return np.zeros(1, np.float32), sum(map(np.sum, parts)), True, False, {}


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(("space", "action", "total"), SPACES)
def test_an_environment_gets_actions_in_its_own_form(space, action, total, vector):
    env = SyncVectorEnv([lambda: Summing(space)] * 2) if vector else Summing(space)
    assert sr.evaluate(sr.from_gymnasium(env), lambda _: action, steps=5).mean == total


@pytest.mark.parametrize(("space", "action", "total"), SPACES)
def test_a_round_trip_keeps_the_meaning(space, action, total):
    env = sr.to_gymnasium(sr.from_gymnasium(Summing(space)))
    env.reset(seed=0)
    assert env.step(action)[1] == total
    env.reset()
    env.step(env.action_space.sample())


def test_a_flat_mask_holds_for_several_choices(monkeypatch):
    monkeypatch.setattr("steadyrl.simulation.checks._STEPS", 2)
    info = {"action_mask": np.array([0, 1, 1, 0, 1])}
    model = sr.from_gymnasium(Summing(spaces.MultiDiscrete([2, 3]), info))
    assert sr.evaluate(model, lambda _: [1, 2], steps=5).mean == 3
    assert all(finding.passed for finding in check(environment_of(model), 0))
    with pytest.raises(sr.SteadyError, match="not allowed there"):
        sr.evaluate(model, lambda _: [1, 1], steps=5)


def test_limits_on_numbers_are_kept():
    strict, lenient = (
        sr.to_gymnasium(sr.problems.Battery(), fallback=f) for f in (None, "nearest")
    )
    strict.reset(seed=0), lenient.reset(seed=0)
    with pytest.raises(sr.SteadyError, match="not allowed now"):
        strict.step(np.array(-0.5))
    assert lenient.step(np.array(-0.5))[4]["action"] == 0
