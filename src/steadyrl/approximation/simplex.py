"""A primal simplex for one problem: minimise Σ c_i |θ_i| subject to Σ θ_i φ_i = φ.

Any m independent anchors are a feasible basis B, since the signs follow θ = B⁻¹φ, so there is no
phase one. The dual is y = B⁻ᵀ(c sign θ), and the basis is optimal when no anchor's price φ_j·y
exceeds its cost in size.

Every array here has one query per lane on its last axis. Lanes pivot in step and never read each
other, so a query's result does not depend on its company.
"""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from .lanes import best, dot, pick

# Pivoting on a query moved by this share of its size breaks the ties of lattices. It is well above
# rounding, and small enough that even a thin basis magnifies it to less than the tolerance.
PERTURBATION = 1e-13
# Each pivot moves the centre this share of the way to the first cost that it would meet. Pivot
# counts are flat from 0.1 to 0.25.
CENTRE_STEP = 0.15
# Slacks count as at least this. Otherwise a tiny gain at a tight anchor would come before large
# ones elsewhere, and lead through nearly singular bases.
LEAST_SLACK = 1e-4
# Weights below this share of the largest are the rounding error of a zero.
NEGLIGIBLE = 1e-13
# Weights must reproduce their query to this share of the terms that they add up.
RESIDUAL = 1e-11
# Solves take 1 to 5 pivots per feature, so one that takes this many is going in circles.
MAX_PIVOTS_PER_FEATURE = 50


class Candidates(Protocol):
    """The anchors that may enter the basis."""

    @property
    def costs(self) -> Float[Array, "anchors lanes"]:
        """The positive cost c_j of each."""
        ...

    def columns(self, indices: Int[Array, "*rows lanes"]) -> Float[Array, "m *rows lanes"]:
        """The features φ_j of some."""
        ...

    def prices(self, dual: Float[Array, "m lanes"]) -> Float[Array, "anchors lanes"]:
        """The price φ_j·y of each."""
        ...


class BasicSolution(NamedTuple):
    """Weights on a basis. They mean nothing where `solved` is false."""

    indices: Int[Array, "m lanes"]
    weights: Float[Array, "m lanes"]
    solved: Bool[Array, " lanes"]


class _Basis(NamedTuple):
    """The basic anchors. Their tableau is B⁻¹ with θ beside it, so that one update serves both."""

    indices: Int[Array, "m lanes"]
    costs: Float[Array, "m lanes"]
    tableau: Float[Array, "m m+1 lanes"]

    @property
    def inverse(self) -> Float[Array, "m m lanes"]:
        return self.tableau[:, :-1]

    @property
    def weights(self) -> Float[Array, "m lanes"]:
        return self.tableau[:, -1]

    @property
    def signed_costs(self) -> Float[Array, "m lanes"]:
        return jnp.copysign(self.costs, self.weights)


class _State(NamedTuple):
    basis: _Basis
    dual: Float[Array, "m lanes"]
    centre: Array
    improvable: Bool[Array, " lanes"]
    pivots: Int[Array, ""]


def minimise(
    candidates: Candidates,
    query: Float[Array, "m lanes"],
    inverse: Float[Array | np.ndarray, "m m"],
    centre: Array,
    tolerance: float,
) -> BasicSolution:
    """Pivot to the optimum from the basis of the first m candidates, whose `inverse` is given.

    `centre` holds the prices at some dual point where none exceeds its cost. The anchor that enters
    is the first whose cost is met on the way from there to the present dual. A centre near the
    optimal dual halves the pivots of the textbook rule, which is the one with a centre of zero.
    A centre with a price per anchor and lane follows the dual. A scalar stays, which saves a pass.

    A lane counts as solved only with proof: its weights reproduce the query, and their cost is
    within `tolerance`, as a share, of the lower bound that a feasible dual gives.
    """
    costs = (1 + tolerance / 2) * candidates.costs

    def unfinished(state: _State) -> Array:
        return state.improvable.any() & (state.pivots < MAX_PIVOTS_PER_FEATURE * len(query))

    def improve(state: _State) -> _State:
        dual = dot(state.basis.inverse, state.basis.signed_costs[:, None])
        prices = candidates.prices(dual)
        excess = jnp.abs(prices) - costs
        slack = (1 + LEAST_SLACK) * costs - jnp.where(prices < 0, -state.centre, state.centre)
        score, entering = best((excess / slack).astype(np.float32))
        improvable = state.improvable & (score > 0)
        centre = state.centre
        if centre.ndim:
            centre += jnp.where(improvable, CENTRE_STEP / (1 + score), 0) * (prices - centre)
        return _State(
            basis=_pivot(candidates, state.basis, entering, improvable, tolerance),
            dual=dual,
            centre=centre,
            improvable=improvable,
            pivots=state.pivots + 1,
        )

    basis = _start(candidates, query, inverse)
    start = _State(basis, query, centre, jnp.ones(query.shape[1], bool), jnp.zeros((), np.int32))
    basis, dual, _, improvable, _ = lax.while_loop(unfinished, improve, start)
    weights, exact = _true_weights(candidates, basis, query)
    optimal = (1 - tolerance / 2) * dot(basis.costs, jnp.abs(weights)) <= dot(dual, query)
    return BasicSolution(basis.indices, weights, exact & optimal & ~improvable)


def _start(candidates: Candidates, query: Array, inverse: Array | np.ndarray) -> _Basis:
    """The first basis, with the weights of the perturbed query."""
    inverse = jnp.broadcast_to(inverse[..., None], (len(query), *query.shape))
    weights = dot(inverse, query[None], axis=1)
    scale = jnp.abs(weights).max(axis=0)
    shift = PERTURBATION * np.random.default_rng(0).uniform(0.5, 1, (len(query), 1))
    weights += shift * jnp.where(scale > 0, scale, 1)
    indices = lax.broadcasted_iota(np.int32, query.shape, 0)
    costs = jnp.broadcast_to(candidates.costs[: len(query)], query.shape)
    return _Basis(indices, costs, jnp.concatenate([inverse, weights[:, None]], axis=1))


def _pivot(
    candidates: Candidates, basis: _Basis, entering: Array, moves: Array, tolerance: float
) -> _Basis:
    """Bring an anchor in, in the lanes that move.

    The objective falls at the rate `gain` until a basic weight passes zero, which takes twice its
    cost times its rate of change off that. A weight that would take less than an m-th just changes
    sign, and the first other one to reach zero leaves. So no pivot is ever on a tiny number.
    """
    cost = pick(candidates.costs, entering)
    column = dot(basis.inverse, candidates.columns(entering)[None], axis=1)
    price = dot(basis.signed_costs, column)
    gain = jnp.maximum(jnp.abs(price) - cost, tolerance / 2 * cost)
    speeds = jnp.where(price < 0, -column, column) / basis.weights
    blocks = 2 * basis.costs * jnp.abs(column) >= gain / len(column)
    _, leaving = best(jnp.where(blocks, speeds, 0))

    leaves = moves & (lax.broadcasted_iota(np.int32, column.shape, 0) == leaving)
    row = jnp.where(moves, pick(basis.tableau, leaving) / pick(column, leaving), 0)
    return _Basis(
        indices=jnp.where(leaves, entering, basis.indices),
        costs=jnp.where(leaves, cost, basis.costs),
        tableau=jnp.where(leaves[:, None], row, basis.tableau - column[:, None] * row),
    )


def _true_weights(candidates: Candidates, basis: _Basis, query: Array) -> tuple[Array, Array]:
    """Weights of the unperturbed query, and whether they reproduce it.

    Iterative refinement removes the error that the pivots left in the inverse.
    """
    columns = candidates.columns(basis.indices)

    def refine(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, residual = state
        weights += dot(basis.inverse, residual[None], axis=1)
        return weights, query - dot(columns, weights[None], axis=1)

    weights, residual = lax.fori_loop(0, 3, refine, (jnp.zeros_like(query), query))
    sizes = jnp.abs(weights)
    exact = jnp.abs(residual) <= RESIDUAL * dot(jnp.abs(columns), sizes[None], axis=1).max(axis=0)
    return jnp.where(sizes > NEGLIGIBLE * sizes.max(axis=0), weights, 0), exact.all(axis=0)
