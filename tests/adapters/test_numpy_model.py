"""Models in plain Python."""

from collections import namedtuple

import numpy as np
import pytest

import steadyrl as sr
from steadyrl.simulation.environments import environment_of
from steadyrl.simulation.simulator import draw_seeds

SEEDS = draw_seeds(np.random.default_rng(0), 4)
Pair = namedtuple("Pair", "left right")


class Holding(sr.NumpyModel):
    num_actions = 1
    objective = sr.Average()
    first = 0

    def reset(self, rng):
        return self.first

    def step(self, rng, state, action):
        self.given = state
        return sr.Step(state, 0)


@pytest.mark.parametrize(
    "state",
    [3, 0.5, True, (1, 2.5), [1, 2], Pair(1, (2, 3)), np.eye(2), {"b": 1, "a": np.arange(2)}],
    ids=repr,
)
def test_a_step_is_given_the_kind_of_state_that_reset_gave(state):
    model = Holding(first=state)
    simulator = environment_of(model)
    rows = simulator.reset(SEEDS)
    assert np.array_equal(simulator.step(SEEDS, rows, np.zeros(4, int)).states, rows)
    assert repr(model.given) == repr(state)


class Machine(sr.NumpyModel):
    """Earns 1 and breaks with probability ½ while it works. A repair costs 1, and takes a step."""

    num_actions = 2
    objective = sr.Discounted(0.5)

    def reset(self, rng):
        return {"broken": np.zeros(1, int)}

    def step(self, rng, state, action):
        if action == 1:
            state["broken"][0] = 0
            return sr.Step(state, -0.1)
        reward = 1 - state["broken"][0]
        if rng.random() < 0.5:
            state["broken"][0] = 1
        return sr.Step(state, reward)


class ManyMachines(Machine):
    def step_batch(self, rng, states, actions):
        broken = states["broken"][:, 0]
        rewards = np.where(actions == 1, -0.1, 1 - broken)
        broken |= rng.random() < 0.5
        broken[actions == 1] = 0
        return sr.Step(states, rewards)


# V(working) = 1 + (V(working) + V(broken)) / 4, and V(broken) = −0.1 + V(working) / 2.
OPTIMUM = 0.975 / 0.625


def test_changing_the_state_in_place_harms_nothing():
    model = Machine()
    simulator = environment_of(model)
    states = np.ones((4, 1))
    assert not simulator.step(SEEDS, states, np.ones(4, int)).states.any()
    assert states.all()
    value = sr.evaluate(model, lambda seen: seen["broken"][0], steps=20_000)
    assert value.mean == pytest.approx(OPTIMUM, abs=0.02)


def test_plan_finds_the_optimum():
    planned = sr.plan(Machine(), budget=sr.Budget(calls=100_000))
    states = {"broken": np.array([[0], [1]])}
    assert planned.policy.act(states).tolist() == [0, 1]
    assert planned.policy.q(states).max(1)[0] == pytest.approx(OPTIMUM, abs=0.05)


def branches(model):
    seeds = draw_seeds(np.random.default_rng(0), 64)
    states, actions = np.tile([[1.0], [0.0]], (6, 1)), np.repeat([1, 0], 6)
    return environment_of(model).branch(seeds, states, actions)


def test_a_batch_gives_the_steps_of_its_members():
    singly, together = branches(Machine()), branches(ManyMachines())
    assert all(map(np.array_equal, singly, together))
    assert 0 < together.states[-1].mean() < 1


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda rng: rng.random((12, 1)) < 0.5, "let the whole batch share it"),
        (lambda rng: np.zeros((1, 1)), "one state and reward for each of the 12"),
    ],
)
def test_a_batch_that_departs_from_step_is_refused(broken, message):
    model = ManyMachines(step_batch=lambda rng, *_: sr.Step({"broken": broken(rng)}, 1.0))
    with pytest.raises(sr.SteadyError, match=message):
        branches(model)


def test_an_integer_may_become_a_fraction():
    class Halving(Holding):
        def step(self, rng, state, action):
            return sr.Step(state / 2, state)

    model = Halving(first=1, objective=sr.FiniteHorizon(3))
    assert sr.evaluate(model, lambda _: 0, steps=30).mean == 1.75


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("step", (0, 1.0), "Return steadyrl.Step"),
        ("step", sr.Step((0, 0), 1.0), "action 0 in state 0 gave .* must not change shape"),
        ("step", sr.Step(0, [1.0, 2.0]), "reward must be one number"),
        ("step", sr.Step(0, np.nan), "action 0 in state 0 gave a reward that is NaN"),
    ],
)
def test_a_faulty_step_is_explained(method, result, message):
    model = type("Faulty", (Holding,), {method: lambda *_: result})()
    with pytest.raises(sr.SteadyError, match=message):
        sr.evaluate(model, lambda _: 0, steps=10)


def test_python_control_flow_in_a_jax_model_points_here():
    class Branching(sr.Model):
        num_actions = 2
        objective = sr.Average()

        def reset(self, key):
            return 0

        def step(self, key, state, action):
            return sr.Step(state, 1 if action else 0)

    with pytest.raises(sr.SteadyError, match="NumpyModel"):
        sr.plan(Branching())
