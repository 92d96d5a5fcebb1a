"""Gymnasium's masks of actions. The environments here fail if a forbidden action is stepped."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import DictInfoToList

import steadyrl as sr


class Rota(gym.Env):
    """On day d only the actions d % 3 and 3 are allowed. Action 3 pays 0, and the others 1.

    Once the days are over, nothing is allowed.
    """

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, days=5, truncates=False):
        self.days, self.truncates = days, truncates

    def mask(self):
        return np.int8(np.isin(range(4), [self.day % 3, 3]) & (self.day < self.days))

    def see(self):
        return np.float32([self.day]), {}

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return self.see()

    def step(self, action):
        assert self.mask()[action]
        self.day += 1
        (seen, info), over = self.see(), self.day == self.days
        return seen, float(action < 3), over and not self.truncates, over and self.truncates, info


class InInfo(Rota):
    def see(self):
        return super().see()[0], {"action_mask": self.mask()}


class ByMethod(Rota):
    def action_masks(self):
        return self.mask().astype(bool).tolist()


class InObservation(Rota):
    observation_space = spaces.Dict(day=Rota.observation_space, action_mask=spaces.MultiBinary(4))

    def see(self):
        return {"day": super().see()[0], "action_mask": self.mask()}, {}


KINDS = [InInfo, ByMethod, InObservation]


def work(seen):
    return int((seen["day"] if isinstance(seen, dict) else seen).item()) % 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_rule_is_held_to_the_mask(kind):
    world = sr.from_gymnasium(lambda: gym.Wrapper(kind()))
    assert sr.evaluate(world, work, steps=50).mean == 5
    with pytest.raises(sr.SteadyError, match="not allowed there"):
        sr.evaluate(world, lambda _: 0, steps=50)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper, DictInfoToList])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_lane_of_a_vector_environment_takes_a_forbidden_action(kind, wrap, mode):
    makers = [lambda days=days: kind(days, truncates=days != 2) for days in (4, 2, 7)]
    world = sr.from_gymnasium(wrap(SyncVectorEnv(makers, autoreset_mode=mode)))
    lanes, size = world.open(2)
    seeds, days = np.zeros((size, 2), np.uint32), np.array([4, 2])[:size]
    every = lanes.reset(seeds)
    for time in range(16):
        allowed = lanes.allowed(every, lanes.observe(every))
        assert np.array_equal(allowed[:, :3], np.eye(3)[time % days % 3])
        _, _, terminated, truncated, *_ = lanes.step(seeds, every, allowed.argmax(1))
        lanes.allowed(every, lanes.observe(every))
        if (ended := terminated | truncated).any():
            lanes.restart(ended, seeds, every)


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("kind", KINDS)
def test_masks_come_from_other_processes(kind):
    with closing(AsyncVectorEnv([lambda: kind(2), lambda: kind(4)])) as env:
        world = sr.from_gymnasium(env, objective=sr.Episodic(4))
        assert sr.evaluate(world, work, steps=8).mean == 3
        with pytest.raises(sr.SteadyError, match="not allowed there"):
            sr.evaluate(world, lambda _: 0, steps=8)


@pytest.mark.slow
def test_a_learned_policy_asks_for_a_mask_that_comes_beside_the_observation():
    result = sr.learn(sr.from_gymnasium(lambda: InInfo(truncates=True)), steps=1000)
    policy, seen = result.policy, np.zeros((4, 1))
    assert result.value.mean == 5
    assert policy.act(seen, allowed=np.eye(4)).tolist() == [0, 1, 2, 3]
    assert policy.step(None, seen, allowed=[0, 0, 1, 0], key=0)[0].tolist() == [2] * 4
    assert np.allclose(policy.probabilities(seen, allowed=np.eye(4)), np.eye(4))
    for ask in policy.act, policy.probabilities:
        with pytest.raises(sr.SteadyError, match="Pass allowed="):
            ask(seen)
    with pytest.raises(sr.SteadyError, match="allows no action"):
        policy.act(seen, allowed=np.zeros(4))


def test_a_mask_in_the_observation_is_read_and_stays_among_the_features():
    view = sr.from_gymnasium(InObservation).observer.read(
        {"day": np.ones((4, 1)), "action_mask": np.eye(4)}
    )
    assert np.array_equal(view.allowed, np.eye(4))
    assert view.features.shape == (4, 5)


@pytest.mark.parametrize(
    ("masks", "complaint"),
    [
        ([[1, 1, 1]], "a 0 or 1 for each action"),
        ([[0, 1, 2, 3]], "a 0 or 1 for each action"),
        ([[1, 1, 1, 1], [0, 0, 0, 0]], "allows no action"),
        ([None, [1, 1, 1, 1]], "only at times"),
        ([[1, 1, 1, 1], None], "only at times"),
    ],
)
@pytest.mark.parametrize("vector", [False, True])
def test_a_bad_mask_is_refused(masks, complaint, vector):
    class Faulty(Rota):
        def see(self):
            mask = masks[self.day % len(masks)]
            return super().see()[0], {} if mask is None else {"action_mask": mask}

    world = sr.from_gymnasium(SyncVectorEnv([Faulty] * 2) if vector else Faulty)
    with pytest.raises(sr.SteadyError, match=complaint):
        sr.evaluate(world, lambda _: 3, steps=20)


def test_taxi_is_planned_within_its_mask():
    taxi = TaxiEnv()
    policy = sr.plan(sr.from_gymnasium(taxi, objective=sr.Discounted(0.9)), sr.Exact()).policy
    starts = np.flatnonzero(taxi.initial_state_distrib)
    assert np.array_equal(np.isfinite(policy.q(starts)), [taxi.action_mask(s) for s in starts])


class Detour(FrozenLakeEnv):
    def action_masks(self):
        return [True, True, self.s != 0, True]  # not to the right at first


def test_a_mask_changes_the_optimum_of_a_table():
    lake = Detour(desc=["SG", "FF"], is_slippery=False)
    planned = sr.plan(sr.from_gymnasium(lake, objective=sr.Discounted(0.5)), sr.Exact())
    assert planned.value.mean == pytest.approx(0.5**2)
