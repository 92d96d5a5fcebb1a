"""Extending values from anchors to every other state."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...approximation.local import LocalInterpolator
from ...approximation.quadratic import Trend, products, trust
from ...approximation.rows import Lookup, distinct
from ...approximation.scaling import Frame, Points
from ...approximation.spread import nearest
from ...mdp.transitions import Table
from ...parallel import Executor
from ...policy import View
from .sharing import shared_weights
from .stencil import Correction, Stencil

# A solve's time grows with about the fourth power of the dimensions. Past this many, weights match
# the leading ones, and the trend's slopes account for the rest.
_MOST_DIMENSIONS = 16
# A finite model may have far more anchors than interpolating between them needs.
_MOST_NODES = 1 << 15
_ZERO_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class AnchorInterpolator:
    """A set of anchors, and the weights that it gives any query.

    A query that is an anchor has weight 1 on it. Any other gets the weights of least ℓ1 norm,
    charged for distance, that reproduce linear functions of the features. Those would misjudge a
    curved function by an amount that depends on how far apart the anchors lie, so their error on
    a quadratic fitted to all anchors is subtracted. That costs far less than solving for weights
    which reproduce quadratics, whose programs have (F + 1)(F + 2) / 2 rows instead of F + 1.
    """

    observations: np.ndarray
    features: np.ndarray
    allowed: np.ndarray
    frame: Frame

    @classmethod
    def of(cls, anchors: View, typical: Points) -> "AnchorInterpolator":
        return cls(*anchors, Frame.of(anchors.features, typical))

    @cached_property
    def points(self) -> Points:
        return self.frame(self.features)

    @property
    def cost(self) -> float:
        """Nominal seconds to locate one query."""
        rows, nodes = self._matched + 1, min(len(self.features), _MOST_NODES)
        searching, solving = 1e-4 * (rows + 6) * nodes, 0.15 * rows**2 + 2e-6 * rows**6
        return 1e-6 * (1.5 + searching + solving + 0.1 * self.features.shape[1])

    def focused(self, values: np.ndarray) -> "AnchorInterpolator":
        """The same anchors, with distance measured by how these values of theirs vary."""
        points, weights = self.points, trust(self.points)[:, None]
        gradients = self._trend.gradients(points, values - values[0])
        return replace(self, frame=self.frame.along(gradients * weights, points * weights))

    def find(self, view: View) -> np.ndarray:
        """The anchor that each observation is, or −1."""
        return self._lookup.find(view.observations)

    def beyond(self, view: View) -> np.ndarray:
        """Which observations have a feature outside the anchors' range."""
        low, high = self._range
        return np.any((view.features < low) | (view.features > high), axis=1)

    def locate(self, view: View, workers: Executor) -> Stencil:
        points, matched, trend = self.frame(view.features), self._matched, self._trend
        indices, weights, norms = self._weigh(view, points[:, :matched], workers)
        starts, shape = np.arange(0, weights.size + 1, matched + 1), (len(points), len(self.points))
        positive = np.maximum(weights, 0)
        signed, averages = (
            sparse.csr_array((part.ravel(), indices.ravel(), starts), shape)
            for part in (weights, positive / positive.sum(1, keepdims=True))
        )
        heaviest = indices[np.arange(len(points)), weights.argmax(1)]
        support = np.where(abs(weights.T) > _ZERO_WEIGHT, indices.T, heaviest).copy()
        bends = products(points, trend.pairs) - signed @ trend.products
        curvature, slope = Correction(bends * trust(points)[:, None], trend.curvature), None
        if matched < points.shape[1]:
            slips = points[:, matched:] - signed @ self.points[:, matched:]
            slope = Correction(slips, trend.slopes[matched:])
        return Stencil(signed, averages, support, norms, slope, curvature)

    def filled(self, table: Table) -> Table:
        """A table with values for forbidden actions too, which nearby queries may allow.

        Such an action falls as far short of the best as at the nearest anchor that allows it.
        """
        if self.allowed.all():
            return table
        best = np.where(self.allowed, table, -np.inf).max(1, keepdims=True)
        shortfall = np.where(self.allowed, table - best, 0)
        return best + np.take_along_axis(shortfall, self._lenders, 0)

    def _weigh(self, view: View, points: Points, workers: Executor) -> tuple[np.ndarray, ...]:
        """Each query's anchors, their weights, and the norm of those."""
        found = self.find(view)
        indices = np.repeat(found[:, None], points.shape[1] + 1, 1)
        weights, norms = np.zeros(indices.shape), np.ones(len(found))
        weights[:, 0] = 1
        if len(others := np.flatnonzero(found < 0)):
            places, inverse = distinct(view.features[others])
            solved = shared_weights(self._interpolator, points[others[places]], self.cost, workers)
            indices[others] = self._nodes[solved.indices][inverse]
            weights[others] = solved.weights[inverse]
            inside = self.frame.distance_from_span(view.features[others], self.features[0]) < 1e-3
            norms[others] = np.where(inside, solved.norm[inverse], np.inf)
        return indices, weights, norms

    @property
    def _matched(self) -> int:
        return min(self.frame.axes.shape[1], _MOST_DIMENSIONS)

    @cached_property
    def _lenders(self) -> np.ndarray:
        lenders = np.indices(self.allowed.shape)[0]
        for action, allows in enumerate(self.allowed.T):
            if allows.any() and not allows.all():
                near = nearest(self.points[allows], self.points[~allows])[0]
                lenders[~allows, action] = np.flatnonzero(allows)[near]
        return lenders

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        rounding = 1e-4 * self.frame.scale
        return self.features.min(0) - rounding, self.features.max(0) + rounding

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup.of(self.observations)

    @cached_property
    def _nodes(self) -> np.ndarray:
        """The anchors that interpolation uses: one at each different point."""
        return distinct(self.points[:, : self._matched].round(7))[0][:_MOST_NODES]

    @cached_property
    def _interpolator(self) -> LocalInterpolator:
        return LocalInterpolator(self.points[self._nodes, : self._matched])

    @cached_property
    def _trend(self) -> Trend:
        return Trend.of(self.points, trust(self.points), min(len(self.points) // 6, 120), 1e-3)
