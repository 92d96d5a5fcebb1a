"""Gymnasium environments in, and models out."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import steadyrl as sr

SEED = np.random.SeedSequence(0)


class Counter(gym.Env):
    """Counts to `length` and is then truncated. The reward is the action."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.count += 1
        return np.float32([self.count]), float(action), False, self.count == self.length, {}


def counters(mode):
    return SyncVectorEnv([lambda n=n: Counter(n) for n in (2, 3, 7)], autoreset_mode=mode)


@pytest.mark.parametrize("source", [Counter, Counter()])
def test_discrete_start_is_honoured(source):
    world = sr.from_gymnasium(source)
    assert world.contract.action_values == (-1, 0, 1)
    assert [sr.evaluate(world, lambda _, a=a: a, steps=50).mean for a in range(3)] == [-3, 0, 3]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_of_unequal_length_count_equally(mode):
    world = sr.from_gymnasium(counters(mode), objective=sr.Episodic(10))
    assert sr.evaluate(world, lambda _: 2, steps=400).mean == 4


@pytest.mark.parametrize("wrap", [lambda env: env, gym.vector.VectorWrapper])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_step_is_lost_to_a_reset_and_the_last_observation_is_true(mode, wrap):
    lanes = sr.from_gymnasium(wrap(counters(mode))).open(3, SEED)
    every, lengths = np.arange(lanes.size), np.array([2, 3, 7])[: lanes.size]
    for time in range(15):
        assert np.array_equal(lanes.view(every).observations[:, 0], time % lengths)
        rewards, terminated, truncated = lanes.step(every, np.full(lanes.size, 2))
        assert (rewards == 1).all()
        assert not terminated.any()
        assert np.array_equal(truncated, (time + 1) % lengths == 0)
        assert np.array_equal(lanes.view(every).observations[:, 0], time % lengths + 1)
        lanes.restart(every[truncated])


def test_a_natively_vectorised_environment_agrees_with_separate_ones():
    native, separate = (
        sr.evaluate(sr.from_gymnasium(source), lambda _: 0, steps=1500).mean
        for source in (gym.make_vec("CartPole-v1", 4), "CartPole-v1")
    )
    assert native == pytest.approx(separate, abs=0.3)


def test_a_seed_fixes_the_noise_and_neighbouring_seeds_share_none():
    world = sr.from_gymnasium("CartPole-v1")
    first, again, other = (
        world.open(4, np.random.SeedSequence(seed)).view(np.arange(4)).observations
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert not np.intersect1d(first, other).size


class Nested(gym.Env):
    observation_space = spaces.Dict(
        mood=spaces.Discrete(3, start=5),
        rest=spaces.Tuple([spaces.Box(-9, 9, (2,)), spaces.MultiDiscrete([2, 2])]),
    )
    action_space = spaces.Box(-1, 2, (2,))
    seen = {"mood": 6, "rest": (np.float32([1.5, -2]), np.array([1, 0]))}

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return None, action.sum(), True, False, {}


def test_nested_observations_and_box_actions():
    world = sr.from_gymnasium(Nested)
    assert world.read([Nested.seen]).features.tolist() == [[1.5, -2, 0, 1, 0, 0, 1, 1, 0]]
    assert sr.evaluate(world, lambda seen: seen["rest"][0], steps=10).mean == 1.5 - 1


def test_a_tabular_environment_is_planned_exactly():
    planned = sr.plan(sr.from_gymnasium("FrozenLake-v1"), sr.Exact())
    table, values = gym.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(100):
        values = [
            max(
                sum(p * (r + values[s] * (not end)) for p, s, r, end in law) for law in row.values()
            )
            for row in table.values()
        ]
    assert planned.value.mean == pytest.approx(values[0], abs=1e-6)
    real = sr.from_gymnasium(lambda: gym.Wrapper(gym.make("FrozenLake-v1")))
    assert sr.evaluate(real, planned.policy, steps=20_000).mean == pytest.approx(
        values[0], abs=0.08
    )


class ShapedLake(FrozenLakeEnv):
    def step(self, a):
        state, reward, *rest = super().step(a)
        return state, reward - 0.01, *rest


@pytest.mark.parametrize(
    "source",
    [
        "CartPole-v1",
        ShapedLake,
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs),
    ],
)
def test_plan_says_why_it_cannot(source):
    with pytest.raises(sr.SteadyError, match="cannot be put in a chosen state"):
        sr.plan(sr.from_gymnasium(source))


@pytest.mark.parametrize(("name", "options"), [("Nothing-v0", {}), ("CartPole-v1", {"size": 1})])
def test_an_unknown_id_or_option_is_a_users_mistake(name, options):
    with pytest.raises(sr.SteadyError, match="cannot make"):
        sr.from_gymnasium(name, **options)


class Stock(sr.NumpyModel):
    num_actions = 3
    objective = sr.Episodic(4)

    def reset(self, rng):
        return {"stock": 0, "prices": rng.random(2)}

    def allowed(self, observation):
        return [True, True, False]

    def step(self, rng, state, action):
        return sr.Step({"stock": state["stock"] + action, "prices": rng.random(2)}, action)


@pytest.mark.parametrize("model", [Stock(), sr.problems.Cartpole()])
def test_models_pass_gymnasiums_checker(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(sr.to_gymnasium(model), skip_render_check=True)


def test_an_exported_model_keeps_its_mask_and_its_limit():
    env = sr.to_gymnasium(Stock())
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
    steps = [env.step(2) for _ in range(4)]
    assert [step[1:4] for step in steps] == [(1, False, False)] * 3 + [(1, False, True)]
    assert steps[-1][0]["stock"] == 4
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
