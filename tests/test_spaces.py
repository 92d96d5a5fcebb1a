"""Action spaces, and their way through a model."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyrl as sr
from steadyrl.networks.heads import Head
from steadyrl.simulation.checks import check
from steadyrl.simulation.environments import environment_of
from steadyrl.spaces import as_space

MIXED = {"orders": sr.Integers(0, 15, shape=2), "price": sr.Reals(0, 10), "shift": sr.Choice(3)}
LIMITED = [
    (sr.Choice(5), [False, True, False, True, False]),
    (sr.Choice([2, 3]), [[False, True, True], [True, False, True]]),
    (sr.Integers(-3, [4, 9]), (-1.5, [2, 5])),
    (sr.Integers(0, 10**6), (7, 9)),
    (sr.Integers(0, np.inf), (2, np.inf)),
    (sr.Reals(-1, 1, (2, 2)), (0, 0.5)),
    (sr.Reals(-np.inf, np.inf), (-np.inf, -20)),
    (MIXED, {"orders": (0, 3), "shift": [True, False, True]}),
    ((sr.Choice(2), {"inner": sr.Reals(0, 1)}), (None, {"inner": (0.2, 0.2)})),
]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), size=st.sampled_from([0.1, 10, 1e4]))
@pytest.mark.parametrize(("declared", "limit"), LIMITED)
def test_whatever_is_drawn_is_allowed(declared, limit, seed, size):
    space, rng = as_space(declared), np.random.default_rng(seed)
    allowed, head = space.limits([limit] * 50), Head(space)
    law = head.law(size * rng.normal(size=(head.outputs, 50)), allowed, np.ones((space.size, 1)))
    choices = head.mode(law), head.sample(law, head.noise(rng.random((space.size, 50))))
    for actions in space.sample(allowed, rng), *(head.action(c, allowed) for c in choices):
        assert space.permits(actions, allowed).all()
        assert np.array_equal(space.flattened(space.structured(actions), 50), actions)
        assert np.array_equal(space.gathered(space.items(actions)), actions)


def test_a_softmax_is_sampled_with_its_probabilities():
    space, count = sr.Integers(2, 8), 20_000
    head, allowed = Head(space), space.limits([(3, 7)] * count)
    outputs = np.random.default_rng(0).normal(size=(head.outputs, 1)).repeat(count, 1)
    law = head.law(outputs, allowed, np.ones((1, 1)))
    drawn = head.sample(law, head.noise((np.arange(count)[None] + 0.5) / count))
    shares = np.bincount(head.action(drawn, allowed), minlength=9)[2:] / count
    assert shares == pytest.approx(np.exp(law[0][0, :, 0]), abs=2e-4)
    assert shares[0] == shares[-1] == 0


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sr.Choice(0), "whole number of at least 1"),
        (lambda: sr.Choice(2.5), "whole number"),
        (lambda: sr.Integers(0, 1.5), "must be whole"),
        (lambda: sr.Reals(1, 0), "low at most high"),
        (lambda: sr.Reals(0, np.nan), "low at most high"),
        (lambda: sr.Reals([0, 0], 1, shape=3), "fit one shape"),
        (lambda: sr.Reals(0, 1, shape=10**5), "from 1 to 10,000"),
    ],
)
def test_a_bad_space_is_refused(make, words):
    with pytest.raises(sr.SteadyError, match=words):
        make()


class Stall:
    """Pays for each part of the action. No more may be ordered than there is room for."""

    action_space = MIXED
    objective = sr.FiniteHorizon(1)

    def reset(self, _):
        return {"room": 3}

    def allowed(self, state):
        return {"orders": (0, state["room"]), "shift": [True, False, True]}

    def step(self, _, state, action):
        assert jnp.issubdtype(jnp.result_type(action["orders"], action["shift"]), jnp.integer)
        return sr.Step(state, action["orders"].sum() + action["price"] + 100 * action["shift"])


class PythonStall(Stall, sr.NumpyModel):
    pass


class CompiledStall(sr.Model):
    action_space, objective = MIXED, Stall.objective
    reset, allowed, step = Stall.reset, Stall.allowed, Stall.step


@pytest.mark.parametrize("model", [PythonStall(), CompiledStall()])
def test_a_rule_gives_a_dictionary_and_is_held_to_the_limits(model):
    def value(**changes):
        action = {"orders": [1, 3], "price": 0.5, "shift": 2} | changes
        return sr.evaluate(model, lambda _: action, steps=10).mean

    assert value() == 204.5
    assert all(finding.passed for finding in check(environment_of(model), 0))
    for changes, words in [
        ({"orders": [1, 4]}, "not allowed there"),
        ({"shift": 1}, "not allowed there"),
        ({"orders": [1, 1.5]}, "not one of"),
        ({"orders": 1}, "one action for each"),
        ({"colour": 1}, "one action for each"),
    ]:
        with pytest.raises(sr.SteadyError, match=words):
            value(**changes)


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"order": (0, 1)}, r"the parts \['orders', 'price', 'shift'\]"),
        ({"orders": [True] * 16}, r"for 'orders' \(low, high\)"),
        ({"shift": (0, 1)}, "one Boolean per action"),
        ({"price": (5, 4)}, "allows no action"),
    ],
)
def test_bad_limits_are_named(limits, words):
    with pytest.raises(sr.SteadyError, match=words):
        sr.plan(PythonStall(allowed=lambda _: limits))


def test_rounding_does_not_empty_a_range():
    assert sr.Reals(0, 5).limits([(0, -1e-7)]).tolist() == [[0, 0]]


def test_columns_are_named_by_part():
    columns = as_space(MIXED).columns(np.array([[1, 2, 0.5, 2]]))
    assert {name: list(values) for name, values in columns.items()} == {
        "orders.0": [1],
        "orders.1": [2],
        "price": [0.5],
        "shift": [2],
    }
