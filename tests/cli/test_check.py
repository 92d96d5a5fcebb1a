"""The model checker finds each kind of fault, and none in a sound model."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.checks import check
from steadyrl.simulation.environments import environment_of


class Die(sr.NumpyModel):
    """The listed reward is the mean of the drawn one."""

    num_actions = 1
    objective = sr.Average()
    listed = (0.3, 0.2, 0.2, 0.3)

    def reset(self, rng):
        return 0

    def starts(self):
        return [0], [1.0]

    def step(self, rng, state, action):
        return sr.Step(int(np.searchsorted([0.3, 0.5, 0.7], rng.random())), rng.normal(1))

    def outcomes(self, state, action):
        return sr.Step(np.arange(4), 1.0), self.listed

    def step_batch(self, rng, states, actions):
        face, reward, *_ = self.step(rng, None, None)
        return sr.Step(np.full_like(states, face), reward)


class Quadrature(Die):
    step_batch = None

    def step(self, rng, state, action):
        return sr.Step(rng.normal(), 0)

    def outcomes(self, state, action):
        return sr.Step(np.array([-1.0, 1.0]), 0), [0.5, 0.5]


def failures(model):
    return [finding.topic for finding in check(environment_of(model), 0) if not finding.passed]


@pytest.fixture(autouse=True)
def short_checks(monkeypatch):
    for name, value in {"_STEPS": 5, "_PAIRS": 2, "_TIMED_SECONDS": 0}.items():
        monkeypatch.setattr(f"steadyrl.simulation.checks.{name}", value)


@pytest.mark.parametrize("model", [Die(), Quadrature(), sr.problems.Perishable()])
def test_a_sound_model_passes(model):
    assert failures(model) == []


CALLS = itertools.count()


@pytest.mark.parametrize(
    ("changes", "topic"),
    [
        ({"listed": (0.2, 0.3, 0.3, 0.2)}, "outcomes"),
        ({"outcomes": lambda *_: (sr.Step(np.arange(4), 1.2), Die.listed)}, "outcomes"),
        ({"starts": lambda: ([0, 1], [0.5, 0.5])}, "starts"),
        ({"reset": lambda rng: next(CALLS)}, "Seeds"),
        ({"step": lambda *_: sr.Step(0, np.inf)}, "Steps"),
        ({"step_batch": lambda rng, states, _: sr.Step(states, 1.0)}, "step_batch"),
    ],
)
def test_a_fault_is_found(changes, topic):
    assert topic in failures(Die(**changes))


def test_the_command_reports_and_sets_its_exit_code(steadyrl):
    sound = steadyrl("check shop.py:Shop")
    assert sound.code == 0
    assert "(open, stock)" in sound.out
    assert "steps a second" in sound.out
    with Path("shop.py").open("a") as file:
        file.write("\n    def allowed(self, observation):\n        return [False, False]\n")
    broken = steadyrl("check shop.py:Shop --json")
    assert broken.code == 2
    assert "allows no action" in json.loads(broken.out)["findings"][-1]["text"]
