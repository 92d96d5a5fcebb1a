"""Minimum-ℓ1 weights: each query as the cheapest combination of anchors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import xla
from ..errors import SteadyError
from .batches import BatchSolver, Shape, power_of_two
from .lanes import take
from .simplex import BasicSolution, minimise
from .span import Span, as_numbers, as_points, spanning_order

# Pricing keeps an anchor's index in the 23 bits of a float32's fraction.
MOST_ANCHORS = 2**20
# The objective is proven to be within the first of these shares of the optimum. Anchors that almost
# coincide can put that beyond float64, and the queries that meet them move down the list.
TOLERANCES = (1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4)
# Anchors are padded to a multiple of this, below which pricing costs nothing, and to one of so
# many sizes between two powers of two. Each size is compiled once.
LEAST_ANCHORS, SIZES_PER_OCTAVE = 32, 4
# The centre starts along the query, this share of the way to the edge of the feasible duals.
FIRST_CENTRE = 0.9
# Queries × anchors × rank² that take a CPU some seconds, and so repay compiling for an accelerator.
ACCELERATED_WORK = 2e10

Costs = ArrayLike | Callable[[Array], Array] | None


@dataclass(frozen=True)
class Weights:
    """Sparse weights: query q equals `weights[q] @ anchors[indices[q]]`.

    Attributes:
        indices: The anchors of each query. Some may have a weight of zero.
        weights: Their weights θ, all zero for a query outside the span.
        norm: The amplification ‖θ‖₁, without costs; infinite outside the span.
        in_span: Whether any combination of the anchors gives the query.
    """

    indices: Int[np.ndarray, "queries m"]
    weights: Float[np.ndarray, "queries m"]
    norm: Float[np.ndarray, " queries"]
    in_span: Bool[np.ndarray, " queries"]


def min_l1_weights(anchors: ArrayLike, queries: ArrayLike, costs: Costs = None) -> Weights:
    """Write each query as the cheapest combination of the anchors.

    Solves θ = argmin Σ c_i |θ_i| subject to Σ θ_i anchors_i = query, in float64. With unit costs
    this is equation 3 of Zanette et al. (2019), "Limiting Extrapolation in Linear Approximate Value
    Iteration".

    >>> min_l1_weights([[1, 0], [0, 1], [1, 1]], [[2, 2], [1, -1]]).norm.round(9)
    array([2., 2.])

    Args:
        anchors: Shape (K, d).
        queries: Shape (n, d).
        costs: Positive costs c, of shape (K,) or (n, K), or a JAX function from one query to its K
            costs, which spares the memory of the whole table. All 1 by default.

    Returns:
        Weights on m anchors per query, where m is the rank of the anchors. Their cost is proven to
        be within 1e-9 of the least, as a share; within 1e-4 at worst where anchors almost coincide.
    """
    anchors = as_points(anchors, "anchors")
    queries = as_points(queries, "queries", anchors.shape[1])
    if len(anchors) > MOST_ANCHORS:
        raise SteadyError(f"There are {len(anchors):,} anchors. Give at most {MOST_ANCHORS:,}.")
    if callable(costs):
        shared, costs_of = None, _tabulate(costs, queries, len(anchors))
    else:
        costs = _as_costs(np.ones(len(anchors)) if costs is None else costs, queries, len(anchors))
        shared, costs_of = (costs, None) if costs.ndim == 1 else (None, costs.__getitem__)

    span = Span(anchors)
    in_span = span.contains(queries)
    indices, weights = np.zeros((len(queries), 0), np.int32), queries[:, :0]
    if span.rank:
        problem = AllAnchors.of(span.coordinates(anchors), shared)

        def inputs(rows: slice) -> np.ndarray:
            own_costs = [costs_of(rows)[:, problem.order]] if costs_of else []
            return np.hstack([span.coordinates(queries[rows]), *own_costs])

        with xla.placed(large=len(queries) * len(anchors) * span.rank**2 > ACCELERATED_WORK):
            indices, weights = BatchSolver(problem, TOLERANCES).solve(len(queries), inputs)
        weights[~in_span] = 0
    return Weights(indices, weights, np.where(in_span, abs(weights).sum(1), np.inf), in_span)


class AllAnchors(NamedTuple):
    """The problem in which every anchor is a candidate, so that one matrix product prices them.

    A query's inputs are its coordinates, followed by its own costs unless all queries share them.
    """

    order: Int[np.ndarray, " anchors"]  # led by a basis
    anchors: Float[np.ndarray, "anchors m"]
    inverse: Float[np.ndarray, "m m"]
    costs: Float[np.ndarray, "anchors 1"] | None

    @classmethod
    def of(cls, anchors: Float[np.ndarray, "anchors m"], costs: np.ndarray | None) -> Self:
        count, rank = anchors.shape
        # Padding repeats anchors, which changes no solution.
        unit = max(power_of_two(count) // (2 * SIZES_PER_OCTAVE), LEAST_ANCHORS)
        order = np.resize(spanning_order(anchors), count + -count % unit).astype(np.int32)
        inverse = np.linalg.inv(anchors[order[:rank]].T)
        return cls(order, anchors[order], inverse, None if costs is None else costs[order, None])

    @property
    def shape(self) -> Shape:
        count, size = self.anchors.shape
        # The matrix product wants many lanes, while their inverses fit the second-level cache.
        return Shape(size, 32 if size <= 32 else 16, 8 * (size**2 + 3 * count))

    def solve(self, inputs: Array, tolerance: float) -> BasicSolution:
        query, own_costs = jnp.split(inputs, [len(self.inverse)])
        costs = own_costs if self.costs is None else jnp.asarray(self.costs)
        candidates = _SharedCandidates(jnp.asarray(self.anchors), costs)
        along = candidates.prices(query)
        edge = (jnp.abs(along) / costs).max(axis=0)
        centre = along * jnp.where(edge > 0, FIRST_CENTRE / edge, 0)
        solution = minimise(candidates, query, self.inverse, centre, tolerance)
        return solution._replace(indices=take(self.order, solution.indices))


class _SharedCandidates(NamedTuple):
    anchors: Float[Array, "anchors m"]
    costs: Float[Array, "anchors #lanes"]

    def columns(self, indices: Array) -> Array:
        return jnp.moveaxis(take(self.anchors, indices), -1, 0)

    def prices(self, dual: Array) -> Array:
        return self.anchors @ dual


def _as_costs(values: ArrayLike, queries: np.ndarray, anchors: int) -> np.ndarray:
    costs = as_numbers(values, "costs")
    if costs.shape not in ((anchors,), (len(queries), anchors)):
        raise SteadyError(
            f"The costs have shape {costs.shape}. Give one per anchor, in shape ({anchors},), or "
            f"a row of them per query, in shape ({len(queries)}, {anchors})."
        )
    for cost in costs.min(initial=1), costs.max(initial=1):
        if not 0 < cost < np.inf:
            raise SteadyError(f"An anchor has the cost {cost}. Make all costs positive and finite.")
    return costs


def _tabulate(
    costs: Callable[[Array], Array], queries: np.ndarray, anchors: int
) -> Callable[[slice], np.ndarray]:
    """Turn a function of one query into checked costs for a batch of rows."""
    batched = jax.jit(jax.vmap(costs))

    def costs_of(rows: slice) -> np.ndarray:
        batch = queries[rows]
        padded = np.resize(batch, (power_of_two(len(batch)), batch.shape[1]))
        try:
            with jax.enable_x64():
                table = np.asarray(batched(padded))
        except jax.errors.JAXTypeError as error:
            raise SteadyError(
                "JAX cannot trace the cost function. Write it with jax.numpy, or give its values."
            ) from error
        if table.shape[1:] != (anchors,):
            raise SteadyError(
                f"The cost function returned shape {table.shape[1:]}. Return one cost per anchor, "
                f"in shape ({anchors},)."
            )
        return _as_costs(table[: len(batch)], batch, anchors)

    return costs_of
