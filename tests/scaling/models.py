"""Small models for jobs that are stopped, killed and shared out."""

import os
import signal
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr

BUDGET = sr.Budget(calls=20_000)
STATES = np.linspace(-2, 2, 41)


class Drift(sr.NumpyModel):
    """Keep a noisy point near 0. The environment, not a parameter, says how calls go wrong."""

    num_actions = 3
    objective = sr.Discounted(0.7)
    noise = 0.3
    wait = 0.0

    def reset(self, rng):
        return rng.normal()

    def step(self, rng, state, action):
        self.attend()
        if self.wait:
            time.sleep(self.wait)
        return sr.Step(0.9 * state + 0.5 * (action - 1) + self.noise * rng.normal(), -(state**2))

    def attend(self):
        """Count the call in a file, and fail at the chosen one, in whichever process."""
        if ledger := os.environ.get("LEDGER"):
            with Path(ledger).open("ab") as file:
                file.write(b".")
                file.flush()
                number = file.tell()
            if number == int(os.environ.get("FAIL_AT", 0)):
                if name := os.environ.get("SIGNAL"):
                    os.kill(os.getpid(), signal.Signals[name])
                    time.sleep(10)
                raise ZeroDivisionError("the simulator broke")


class CompiledDrift(sr.Model):
    num_actions = 3
    objective = sr.Discounted(0.7)

    def reset(self, key):
        return jax.random.normal(key)

    def step(self, key, state, action):
        after = 0.9 * state + 0.5 * (action - 1) + 0.3 * jax.random.normal(key)
        return sr.Step(after, -jnp.square(state))


def assert_same_plan(result, expected):
    assert (result.value, result.samples) == (expected.value, expected.samples)
    assert [r.value for r in result.history] == [r.value for r in expected.history]
    np.testing.assert_array_equal(result.policy.q(STATES), expected.policy.q(STATES))


def assert_same_learning(result, expected):
    assert (result.value, result.samples) == (expected.value, expected.samples)
    np.testing.assert_equal(result.history, expected.history)
    for ours, theirs in zip(result.policies, expected.policies, strict=True):
        np.testing.assert_equal(jax.tree.leaves(ours.network), jax.tree.leaves(theirs.network))
