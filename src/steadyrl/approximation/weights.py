"""Minimum-ℓ1 weights: each query as the cheapest combination of anchors."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from ..errors import SteadyError
from .batches import power_of_two
from .complete import CompleteSolver
from .span import Span, as_numbers, as_points

# Pricing keeps an anchor's index in the 23 bits of a float32's fraction.
MOST_ANCHORS = 2**20
# The objective is proven to be within the first of these shares of the optimum. Anchors that almost
# coincide can put that beyond float64, and the queries that meet them move down the list.
TOLERANCES = (1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4)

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

    @classmethod
    def of(cls, indices: np.ndarray, weights: np.ndarray, in_span: np.ndarray) -> "Weights":
        """Weights with their norms worked out."""
        norm = np.einsum("nm->n", np.abs(weights))
        return cls(indices, weights, np.where(in_span, norm, np.inf), in_span)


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
    if span.rank == 0:
        return Weights.of(np.zeros((len(queries), 0), np.int32), queries[:, :0], in_span)
    indices, weights = CompleteSolver(anchors, span, shared, TOLERANCES).solve(queries, costs_of)
    weights[~in_span] = 0
    return Weights.of(indices, weights, in_span)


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
