"""Affine weights that favour the points near each query."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..errors import SteadyError
from .complete import CompleteSolver
from .nearby import NearbySolver, group_count
from .rows import Lookup
from .span import Span, as_points
from .weights import Weights

# The objective is proven to be within the first of these shares of the best over the candidates.
# Points that almost coincide can put that beyond float64, and their queries move down the list.
TOLERANCES = (1e-7, 1e-5, 1e-3, 1e-1)
# With many features, one matrix product prices this many shared points in the time of one of a
# query's own. With few, the gain would not repay compiling a second solver.
SHARED_SPEEDUP, MANY_FEATURES = 4, 16


class LocalInterpolator:
    """Minimises Σ (1 + locality ‖x_i − x‖²) |θ_i| subject to Σ θ_i = 1 and Σ θ_i x_i = x.

    The minimum is over a query's own candidates: about 8 (F + 1) near points, and F + 1 far-flung
    ones that reach any query. Where the points are few, all of them are candidates.

    A query that equals a point gets weight 1 on it, and no query's weights depend on the others.

    Args:
        points: Distinct points that span R^F affinely, of shape (K, F), scaled so that a typical
            squared distance is about 2.
        locality: The charge κ for distance.
    """

    def __init__(self, points: np.ndarray, locality: float = 1.0) -> None:
        self.points = as_points(points, "points")
        self.locality = locality
        if not 0 <= locality < np.inf:
            raise SteadyError(f"The locality is {locality}. Give a finite number, 0 or more.")
        count, features = self.points.shape
        span = Span(_affine(self.points))
        if span.rank <= features:
            raise SteadyError(
                f"The {count} points do not span their {features} features. Add points, or drop "
                "the features that are constant or follow from others."
            )
        self._lookup = Lookup.of(self.points)
        if features >= MANY_FEATURES and count <= SHARED_SPEEDUP * group_count(features):
            self._solver = _AllPoints(self.points, span, locality)
        else:
            self._solver = NearbySolver(self.points, locality, TOLERANCES)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the points alone: device arrays would come back in float32."""
        return type(self), (self.points, self.locality)

    def weights(self, queries: np.ndarray) -> Weights:
        """The weights of each row of `queries`, on F + 1 points."""
        queries = as_points(queries, "queries", self.points.shape[1])
        matches = self._lookup.find(queries).astype(np.int32)
        equal, in_span = matches >= 0, np.ones(len(queries), bool)
        equal[equal] = (self.points[matches[equal]] == queries[equal]).all(axis=1)
        if not equal.any():
            return Weights.of(*self._solver.solve(queries), in_span)
        indices = np.repeat(matches[:, None], queries.shape[1] + 1, axis=1)
        weights = np.zeros(indices.shape)
        weights[:, 0] = 1
        indices[~equal], weights[~equal] = self._solver.solve(queries[~equal])
        return Weights.of(indices, weights, in_span)


class _AllPoints:
    """Solves the same problem as `NearbySolver`, with every point a candidate."""

    def __init__(self, points: np.ndarray, span: Span, locality: float) -> None:
        self._points, self._locality = points, locality
        self._solver = CompleteSolver(_affine(points), span, None, TOLERANCES)

    def solve(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def costs_of(rows: slice) -> np.ndarray:
            return 1 + self._locality * cdist(queries[rows], self._points, "sqeuclidean")

        return self._solver.solve(_affine(queries), costs_of)


def _affine(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points])
