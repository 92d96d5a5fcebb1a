"""A primal simplex for one problem: minimise Σ c_i |θ_i| subject to Σ θ_i φ_i = φ."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

PERTURBATION = 1e-9
TOLERANCE = 1e-9


def solve(
    columns: Array, costs: Array, query: Array, basis: Array, inverse: Array
) -> tuple[Array, Array, Array]:
    """Pivot from `basis` to the optimum; return its indices, its weights and whether it was met."""
    size = len(basis)
    shift = np.random.default_rng(0).uniform(0.5, 1, size) * PERTURBATION
    perturbed = query + shift * jnp.abs(query).max()

    def pivot(state: tuple) -> tuple:
        basis, inverse, _, count = state
        weights = inverse @ perturbed
        signs = jnp.where(weights < 0, -1.0, 1.0)
        prices = columns @ ((signs * costs[basis]) @ inverse)
        entering = jnp.argmax(jnp.abs(prices) / costs)
        gain = jnp.abs(prices[entering]) - costs[entering]
        done = gain <= TOLERANCE * costs[entering]
        column = inverse @ columns[entering]
        rate = column * signs * jnp.sign(prices[entering])
        steps = jnp.where(rate > 1e-11, jnp.abs(weights) / rate, jnp.inf)
        passed = (steps[None] <= steps[:, None]) @ (2 * costs[basis] * jnp.maximum(rate, 0))
        leaving = jnp.argmin(jnp.where(passed >= gain, steps, jnp.inf))
        row = inverse[leaving] / column[leaving]
        updated = (inverse - jnp.outer(column, row)).at[leaving].set(row)
        basis = jnp.where(done, basis, basis.at[leaving].set(entering))
        return basis, jnp.where(done, inverse, updated), done, count + 1

    basis, inverse, done, _ = jax.lax.while_loop(
        lambda state: ~state[2] & (state[3] < 200 * size), pivot, (basis, inverse, False, 0)
    )
    weights = inverse @ query
    weights += inverse @ (query - weights @ columns[basis])
    return basis, jnp.where(jnp.abs(weights) < 1e-13 * jnp.abs(weights).max(), 0, weights), done
