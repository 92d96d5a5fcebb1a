"""Runs on the last axis give what `vmap` gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from steadyrl.learning.batching import RunsLast


def repeated(vector, number):
    def once(count, carried):
        return jnp.tanh(carried[0] * number) + count, carried[1] + carried[0].sum()

    return lax.fori_loop(0, 4, once, (vector, 0.0))


def stacked(vector, number):
    return lax.scan(lambda total, entry: (total + entry, total * entry), number, vector)


def outer(vector, number):
    return jnp.concatenate([jnp.outer(vector, vector).ravel(), jnp.ones(2) * number])


@pytest.mark.parametrize("function", [repeated, stacked, outer])
def test_runs_last_agrees_with_vmap(function):
    rng = np.random.default_rng(0)
    given = jnp.asarray(rng.normal(size=(3, 5))), jnp.asarray(rng.normal(size=5))
    found, wanted = RunsLast().map(function)(*given), jax.vmap(function, -1, -1)(*given)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, wanted)
