import random
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning.models import Regulator

import steadyrl as sr


def plan_with(**members):
    return sr.plan(type("Faulty", (Regulator,), members)(), budget=sr.Budget(calls=20_000))


@pytest.mark.parametrize("bad", [jnp.nan, jnp.inf])
def test_a_reward_that_is_not_finite_shows_its_state_and_action(bad):
    def step(self, key, state, action):
        return sr.Step(state, jnp.where(action == 1, bad, 0))

    with pytest.raises(sr.SteadyError, match=r"action 1 in state \[2.0\] gave a reward"):
        plan_with(step=step)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"allowed": lambda _, state: jnp.zeros(3, bool)}, r"state \[2.0\] allows no action"),
        ({"allowed": lambda _, state: jnp.ones(2, bool)}, "one Boolean per action"),
        (
            {"step": lambda _, k, s, a: sr.Step(jnp.append(s, 0), 0)},
            r"changes shape.*\(1,\).*\(2,\)",
        ),
        ({"step": lambda _, k, s, a: sr.Step(s * jnp.nan, 0)}, r"state \[2.0\] gave a next state"),
        ({"step": lambda _, k, s, a: sr.Step(s, jnp.zeros(2))}, "single reward"),
        ({"step": lambda _, k, s, a: (s, 0.0)}, "Return steadyrl.Step"),
        ({"step": lambda _, k, s, a: sr.Step(s, 1 if a else 0)}, "NumpyModel"),
        ({"features": lambda _, state: state / 0}, "features that are not finite"),
        ({"num_actions": 0}, "at least 1"),
        ({"action_values": ("a", "b")}, "3 actions but 2"),
    ],
)
def test_a_broken_model_is_explained(members, message):
    with pytest.raises(sr.SteadyError, match=message):
        plan_with(**members)


def test_a_plain_attribute_may_not_shadow_a_field():
    with pytest.raises(sr.SteadyError, match="silently win"):
        type("Shadow", (Regulator,), {"unit": 2.0})


def test_an_integer_start_does_not_truncate_later_states():
    class Halves(sr.Model):
        num_actions: int = 1
        objective = sr.FiniteHorizon(3)

        def reset(self, key):
            return 0

        def step(self, key, state, action):
            return sr.Step(state + 0.5, state)

    assert sr.evaluate(Halves(), lambda _: 0, steps=10).mean == 1.5


@pytest.mark.parametrize(
    "make", [lambda: sr.Discounted(1), lambda: sr.FiniteHorizon(0), lambda: sr.Episodic(2.5)]
)
def test_a_meaningless_objective_is_refused(make):
    with pytest.raises(sr.SteadyError):
        make()


def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); import steadyrl as sr\n"
        "[getattr(sr, name) for name in sr.__all__]\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().normal(size=2).sum(),
        lambda: np.random.random() < 1e-9,  # noqa: NPY002
        random.random,
    ],
)
def test_noise_from_outside_jax_is_refused(draw):
    class Frozen(sr.Model):
        num_actions, objective = 1, sr.Average()

        def reset(self, key):
            return 0.0

        def step(self, key, state, action):
            return sr.Step(state, 1.0 * draw())

    with pytest.raises(sr.SteadyError, match="outside JAX"):
        sr.evaluate(Frozen(), lambda state: 0)


def test_a_callback_does_not_pass_for_frozen_noise():
    class Calling(sr.Model):
        num_actions, objective = 1, sr.FiniteHorizon(2)

        def reset(self, key):
            return 1.0

        def step(self, key, state, action):
            double = jax.pure_callback(lambda x: 2 * x, state, state, vmap_method="expand_dims")
            return sr.Step(double, double)

    assert sr.evaluate(Calling(), lambda state: 0, steps=100).mean == 6


@pytest.mark.parametrize("kind", [sr.Model, sr.NumpyModel])
@pytest.mark.parametrize(
    "step", [lambda self, state, action: 0, lambda self, state, key, rng: 0], ids=["short", "order"]
)
def test_a_wrong_signature_is_named(kind, step):
    members = {"num_actions": 1, "objective": sr.Average(), "step": step}
    with pytest.raises(sr.SteadyError, match=r"Write step\(self, \w+, state, action\)"):
        sr.plan(type("Odd", (kind,), members)())
