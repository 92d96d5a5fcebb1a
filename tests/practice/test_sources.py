"""Simulators that call back, and problems that are arrays."""

import random
import threading

import numpy as np
import pytest
import simpy
from hypothesis import given, settings
from hypothesis import strategies as st
from practice.models import Press, press_optimum, press_value
from scipy import sparse

import steadyrl as sr


def plant(decide, seed):
    clock, rng = simpy.Environment(), random.Random(seed)

    def press():
        wear = reward = hours = 0
        while True:
            action = decide(wear, reward, hours)
            wear, reward, _, _, hours, _ = Press.period(None, np, wear, action, rng.random() < 0.3)
            yield clock.timeout(hours)

    clock.process(press())
    clock.run()


def called_back(run, objective=sr.Average()):  # noqa: B008
    return sr.from_callback(run, action_space=sr.Choice(3), objective=objective)


@pytest.fixture(autouse=True)
def leaves_no_thread():
    before = set(threading.enumerate())
    yield
    assert not [one for one in set(threading.enumerate()) - before if "_work" in one.name]


def test_a_simpy_model_is_learned_and_loaded(tmp_path):
    result = sr.learn(called_back(plant), steps=20_000, out=tmp_path)
    actions = sr.load(tmp_path, called_back(plant)).act(range(4))
    assert press_value(actions) == pytest.approx(press_optimum(), 0.01)
    assert result.value.mean == pytest.approx(press_value(actions), 0.02)


def test_an_episode_ends_when_run_returns():
    def run(decide, seed):
        seen = {"count": 0}
        first = decide(seen, reward=99)
        seen["count"] += 1
        return 10 * decide(seen, first, metrics={"calls": 1})

    model = called_back(run, sr.Episodic(5))
    value = sr.evaluate(model, lambda seen: 1 + seen["count"], steps=300)
    assert (value.mean, value.metrics["calls"].mean) == (21, 1)


def test_the_simulators_own_exception_comes_through():
    def run(decide, seed):
        for step in range(50):
            decide(step)
        raise KeyError("belt")

    with pytest.raises(KeyError, match="belt") as caught:
        sr.learn(called_back(run), steps=5000)
    assert caught.traceback[-1].name == "run"


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (lambda decide, seed: 3, "before it called"),
        (lambda decide, seed: [decide(0), decide(0, 1, -2)], "must not be negative"),
        (lambda decide, seed: [decide(0), decide([0, 1])], "not shaped"),
        (lambda decide, seed: [decide("worn")], "must be numbers"),
    ],
)
def test_bad_calls_are_named(run, cause):
    with pytest.raises(sr.SteadyError, match=cause):
        sr.evaluate(called_back(run), lambda _: 0)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([np.array, sparse.csr_matrix, sparse.coo_array]))
def test_arrays_are_solved_as_value_iteration_solves_them(seed, form):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.full(6, 0.2), (3, 6)), rng.normal(size=(6, 3))
    rewards[rng.integers(6, size=4), rng.integers(2, size=4)] = -np.inf
    values = np.zeros(6)
    for _ in range(300):
        values = (table := rewards + 0.9 * (moves @ values).T).max(1)
    result = sr.plan(sr.from_arrays(list(map(form, moves)), rewards, sr.Discounted(0.9)))
    assert result.value.mean == pytest.approx(values.mean())
    assert result.policy.q(range(6)) == pytest.approx(table)


WAIT = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
FOREST = np.array([WAIT, [[1, 0, 0]] * 3]), np.array([[0, 0], [0, 1], [4, 2]])


def test_the_forest_has_pymdptoolboxs_published_value_by_every_route(tmp_path):
    moves, rewards = FOREST
    for form in rewards, rewards.T[..., None] + np.zeros(3):
        model = sr.from_arrays(moves, form, sr.Discounted(0.9), starts=[1, 0, 0])
        assert sr.plan(model).value.mean == pytest.approx(26.244)
    assert sr.evaluate(model, lambda _: 0).mean == pytest.approx(26.244, 0.01)
    assert sr.plan(model, sr.Lavier(), out=tmp_path).value.mean == pytest.approx(26.244)
    assert sr.load(tmp_path, model)(2) == 0
    assert sr.learn(model, steps=5000).value.mean == pytest.approx(26.244)


@pytest.mark.parametrize(
    ("moves", "rewards", "cause"),
    [
        (FOREST[0] * [[[1]], [[0.9]]], FOREST[1], r"Row 0 of transitions\[1\] sums to 0.9"),
        ([[[2, -1], [0, 1]]], [0, 0], "negative"),
        (FOREST[0].swapaxes(0, 1), FOREST[1], "square matrix for each action"),
        (FOREST[0], FOREST[1].T, r"shape \(3, 2\)"),
        (FOREST[0], FOREST[1] - [[0], [np.inf], [0]], "State 1 allows no action"),
        (FOREST[0], FOREST[1] * np.nan, "is nan"),
    ],
)
def test_bad_arrays_are_named(moves, rewards, cause):
    with pytest.raises(sr.SteadyError, match=cause):
        sr.from_arrays(moves, rewards, sr.Average())
