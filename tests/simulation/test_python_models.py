"""A step in plain Python must depend on its seed, state and action alone."""

import functools
import random

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.checks import check
from steadyrl.simulation.environments import environment_of

OWN = np.random.default_rng(0)


class Honest(sr.NumpyModel):
    """Pays the action ten times."""

    num_actions = 2
    objective = sr.Episodic(100)

    def reset(self, rng):
        return 0

    def step(self, rng, time, action):
        return sr.Step(time + 1, float(action), time == 9)


class ClockOnSelf(Honest):
    def reset(self, rng):
        self.time = 0
        return 0

    def step(self, rng, state, action):
        self.time += 1
        return sr.Step(state, float(action), self.time >= 10)


class LateWear(ClockOnSelf):
    objective = sr.FiniteHorizon(100)

    def step(self, rng, state, action):
        self.time += 1
        return sr.Step(state, float(action) * (self.time <= 50))


def drawing_from(draw):
    class Outside(Honest):
        def step(self, rng, time, action):
            return sr.Step(time + 1, float(draw() < 1e-9), time == 9)

    return Outside()


def run_check(model):
    for finding in check(environment_of(model), 0):
        if not finding.passed:
            raise sr.SteadyError(finding.text)


def play(model):
    env = sr.to_gymnasium(model)
    for _ in range(30):
        env.reset()
        while not any(env.step(1)[2:4]):
            pass


ENTRY_POINTS = [
    lambda model: sr.evaluate(model, lambda _: 1, steps=2000),
    lambda model: sr.plan(model, budget=sr.Budget(calls=20_000)),
    lambda model: sr.learn(model, steps=2000),
    run_check,
    play,
]


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("model", [ClockOnSelf(), LateWear()])
def test_a_clock_on_self_is_refused(model, entry):
    with pytest.raises(sr.SteadyError, match="in the state and not on `self`"):
        entry(model)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("draw", [np.random.random, random.random, lambda: OWN.random()])
def test_even_a_rare_draw_from_another_generator_is_refused(draw, entry):
    with pytest.raises(sr.SteadyError, match=r"Write rng.poisson"):
        entry(drawing_from(draw))


def test_a_cache_and_a_counter_do_no_harm():
    class Thrifty(Honest):
        def __init__(self):
            self.calls, self.seen = 0, {}

        @functools.cached_property
        def prices(self):
            return [0.0, 1.0]

        def step(self, rng, time, action):
            self.calls += 1
            return sr.Step(time + 1, self.seen.setdefault(action, self.prices[action]), time == 9)

    run_check(Thrifty())
    assert sr.plan(Thrifty(), budget=sr.Budget(calls=20_000)).value.mean == 10
