"""The simplex with every anchor as a candidate."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from .batches import BatchSolver, power_of_two
from .lanes import take
from .simplex import Solution, minimise
from .span import Span, spanning_order

# Anchors are padded to a multiple of this, below which pricing costs nothing, and to one of so
# many sizes between two powers of two. Each size is compiled once.
LEAST_ANCHORS, SIZES_PER_OCTAVE = 32, 4
# The centre starts along the query, this share of the way to the edge of the feasible duals.
FIRST_CENTRE = 0.9


class CompleteSolver:
    """Solves over all `anchors`, at `costs` that all queries share, or else at each query's own."""

    def __init__(
        self, anchors: np.ndarray, span: Span, costs: np.ndarray | None, tolerances: Sequence[float]
    ) -> None:
        columns = span.coordinates(anchors)
        # Padding repeats anchors, which changes no solution.
        unit = max(power_of_two(len(anchors)) // (2 * SIZES_PER_OCTAVE), LEAST_ANCHORS)
        padded = len(anchors) + -len(anchors) % unit
        self._span, self._order = span, np.resize(spanning_order(columns), padded)
        problem = _Problem(
            anchors=columns[self._order],
            inverse=np.linalg.inv(columns[self._order[: span.rank]].T),
            costs=None if costs is None else costs[self._order],
        )
        self._batches = BatchSolver(problem, tolerances)

    def solve(
        self, queries: np.ndarray, costs_of: Callable[[slice], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Indices and weights of the queries' projections. `costs_of` gives some rows' costs."""

        def inputs(rows: slice) -> np.ndarray:
            targets = self._span.coordinates(queries[rows])
            if costs_of is None:
                return targets
            return np.hstack([targets, costs_of(rows)[:, self._order]])

        positions, weights = self._batches.solve(len(queries), inputs)
        return self._order[positions], weights


class _Problem(NamedTuple):
    """Anchors led by a basis, and their costs unless each query's inputs end with its own."""

    anchors: Float[np.ndarray, "anchors m"]
    inverse: Float[np.ndarray, "m m"]
    costs: Float[np.ndarray, " anchors"] | None

    @property
    def size(self) -> int:
        return len(self.inverse)

    @property
    def cpu_lanes(self) -> int:
        # The matrix product wants many, as long as their inverses stay in the second-level cache.
        return 32 if self.size <= 32 else 16

    @property
    def lane_bytes(self) -> int:
        return 8 * (self.size**2 + 3 * len(self.anchors))

    def solve(self, inputs: Array, tolerance: Array) -> Solution:
        query = inputs[: self.size]
        costs = inputs[self.size :] if self.costs is None else self.costs[:, None]
        candidates = _AllAnchors(jnp.asarray(self.anchors), jnp.asarray(costs))
        along = candidates.prices(query)
        edge = (jnp.abs(along) / costs).max(axis=0)
        centre = along * jnp.where(edge > 0, FIRST_CENTRE / edge, 0)
        return minimise(candidates, query, self.inverse, centre, tolerance)


class _AllAnchors(NamedTuple):
    """Every lane has the same candidates, so one matrix product prices them all."""

    anchors: Float[Array, "anchors m"]
    costs: Float[Array, "anchors #lanes"]

    def columns(self, indices: Array) -> Array:
        return jnp.moveaxis(take(self.anchors, indices), -1, 0)

    def prices(self, dual: Array) -> Array:
        return self.anchors @ dual
