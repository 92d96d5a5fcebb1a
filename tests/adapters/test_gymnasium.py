"""Gymnasium environments as problems."""

import itertools
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

import steadyrl as sr
from steadyrl.simulation.rollout import sample_steps
from steadyrl.simulation.rules import Uniform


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
    assert world.spec.actions.labels == (-1, 0, 1)
    assert [sr.evaluate(world, lambda _, a=a: a, steps=50).mean for a in range(3)] == [-3, 0, 3]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_of_unequal_length_count_equally(mode):
    world = sr.from_gymnasium(counters(mode), objective=sr.Episodic(10))
    assert sr.evaluate(world, lambda _: 2, steps=400).mean == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.vector.VectorWrapper])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_step_is_lost_to_a_reset_and_the_last_observation_is_true(mode, wrap):
    lanes, size = sr.from_gymnasium(wrap(counters(mode))).open(3)
    seeds, lengths = np.zeros((size, 2), np.uint32), np.array([2, 3, 7])[:size]
    every = lanes.reset(seeds)
    for time in range(15):
        assert np.array_equal(lanes.observe(every)[:, 0], time % lengths)
        _, rewards, terminated, truncated, *_ = lanes.step(seeds, every, np.full(size, 2))
        assert (rewards == 1).all()
        assert not terminated.any()
        assert np.array_equal(truncated, (time + 1) % lengths == 0)
        assert np.array_equal(lanes.observe(every)[:, 0], time % lengths + 1)
        if truncated.any():
            lanes.restart(truncated, seeds, every)


def test_a_natively_vectorised_environment_agrees_with_separate_ones():
    native, separate = (
        sr.evaluate(sr.from_gymnasium(source), lambda _: 0, steps=1500).mean
        for source in (gym.make_vec("CartPole-v1", 4), "CartPole-v1")
    )
    assert native == pytest.approx(separate, abs=0.3)


def test_a_seed_fixes_the_noise_and_neighbouring_seeds_share_none():
    world = sr.from_gymnasium("CartPole-v1")
    policy = Uniform(world.spec.actions)
    first, again, other = (
        sample_steps(
            world, policy, np.random.SeedSequence(seed), 4, lanes=4, sample=True
        ).observations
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
    assert world.observer.read([Nested.seen]).features.tolist() == [[1.5, -2, 0, 1, 0, 0, 1, 1, 0]]
    assert sr.evaluate(world, lambda seen: seen["rest"][0], steps=10).mean == 1.5 - 1


def best_value(name, steps):
    """By backward induction, from the first state."""
    table = gym.make(name).unwrapped.P
    values = np.zeros(len(table))
    for _ in range(steps):
        values = [
            max(
                sum(p * (r + values[s] * (not end)) for p, s, r, end in law) for law in row.values()
            )
            for row in table.values()
        ]
    return values[0]


def test_a_tabular_environment_is_planned_exactly():
    planned = sr.plan(sr.from_gymnasium("FrozenLake-v1"), sr.Exact())
    best = best_value("FrozenLake-v1", 100)
    assert planned.value.mean == pytest.approx(best, abs=1e-6)
    real = sr.from_gymnasium(lambda: gym.Wrapper(gym.make("FrozenLake-v1")))
    assert sr.evaluate(real, planned.policy, steps=20_000).mean == pytest.approx(best, abs=0.08)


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


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: TimeLimit(env, 50)])
def test_one_instance_behind_a_function_is_one_lane(wrap):
    env = Counter(5)
    assert sr.evaluate(sr.from_gymnasium(lambda: wrap(env)), lambda _: 2, steps=200).mean == 5


def test_a_function_that_runs_out_of_new_environments_is_refused():
    pool = itertools.cycle([Counter(), Counter(), Counter()])
    with pytest.raises(sr.SteadyError, match="had given before"):
        sr.from_gymnasium(lambda: next(pool)).open(4)


def twice_limited(inner=7, outer=30):
    return TimeLimit(gym.Wrapper(TimeLimit(Counter(99), inner)), outer)


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (twice_limited, 7),
        (lambda: twice_limited(30, 7), 7),
        (lambda: gym.make("CartPole-v1", max_episode_steps=2000), 2000),
        (lambda: gym.make_vec("CartPole-v1", 2), 500),
        (lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=2000), 2000),
        (lambda: gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=2000), 2000),
        (lambda: gym.make_vec("CartPole-v1", 2, "sync", wrappers=[lambda e: TimeLimit(e, 9)]), 9),
        (lambda: SyncVectorEnv([twice_limited, lambda: twice_limited(20)]), 20),
        (lambda: gym.vector.VectorWrapper(AsyncVectorEnv([twice_limited])), 7),
    ],
)
def test_the_time_limit_is_the_one_that_ends_episodes(make, limit):
    with closing(make()) as env:
        assert sr.from_gymnasium(env).objective == sr.Episodic(limit)


@pytest.mark.parametrize(
    ("source", "objective"),
    [
        (TimeLimit(gym.make("FrozenLake-v1"), 1000), None),
        ("FrozenLake-v1", sr.Episodic(1000)),
        ("FrozenLake-v1", sr.FiniteHorizon(1000)),
    ],
)
def test_a_table_earns_nothing_after_the_time_limit(source, objective):
    planned = sr.plan(sr.from_gymnasium(source, objective=objective), sr.Exact())
    assert planned.value.mean == pytest.approx(best_value("FrozenLake-v1", 100), abs=1e-6)


@pytest.mark.parametrize("reward", [np.ones(2), [1.0, 2.0], {"cost": 1.0}])
def test_a_reward_must_be_one_number(reward):
    world = sr.from_gymnasium(lambda: gym.wrappers.TransformReward(Counter(), lambda _: reward))
    with pytest.raises(sr.SteadyError, match="not one number"):
        sr.evaluate(world, lambda _: 0, steps=10)


def test_an_assumed_limit_that_cuts_an_episode_is_reported():
    with pytest.warns(UserWarning, match="cut after 10,000 steps"):
        assert (
            sr.evaluate(sr.from_gymnasium(lambda: Counter(10_001)), lambda _: 2, steps=2).mean
            == 10_000
        )


@pytest.mark.filterwarnings("ignore:os.fork")
def test_workers_that_would_drop_a_step_are_refused():
    with (
        closing(AsyncVectorEnv([Counter], shared_memory=False)) as env,
        pytest.raises(sr.SteadyError, match="shared_memory=True"),
    ):
        sr.from_gymnasium(env)
