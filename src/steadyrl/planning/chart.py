"""Extending values from anchors to every other state."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..interpolation.frame import Frame, Points, pairs, products
from ..interpolation.local import LocalInterpolator
from ..interpolation.spread import nearest
from ..policy import View
from ..simulation.workers import Workers
from .branches import Table
from .rows import distinct, fingerprints, look_up
from .sharing import shared_weights

# Each term of the fitted quadratic needs this many anchors, and memory limits their number.
_ANCHORS_PER_TERM, _MOST_TERMS = 6, 120
# A finite model may have far more anchors than interpolating between them needs.
_MOST_NODES = 1 << 15
_ZERO_WEIGHT = 1e-9


class Stencil(NamedTuple):
    """How some queries depend on the anchors."""

    weights: sparse.csr_array  # θ, a row for each query
    averages: sparse.csr_array  # θ's positive part, scaled to sum to 1
    bends: np.ndarray  # what θ gets wrong about each quadratic term
    curvature: np.ndarray  # from anchor values to the coefficients of those terms
    support: np.ndarray  # the anchors that carry weight, a column for each query
    norms: np.ndarray  # ‖θ‖₁, infinite outside the anchors' span

    def temper(self, hoped: np.ndarray, best: np.ndarray) -> np.ndarray:
        """The queries' values, from their highest interpolated action values and the anchors' own.

        Extrapolation may lower a value but not raise it, or the maximum over actions would chase
        its errors. Curvature may move it either way, within the range of the anchors behind it.
        """
        values = np.minimum(hoped, self.averages @ best)
        if self.bends.size:
            evidence = best[self.support]
            lowest = np.minimum(values, evidence.min(0))
            values = np.clip(values + self.bends @ (self.curvature @ best), lowest, evidence.max(0))
        return values

    def flat(self) -> "Stencil":
        """Without curvature."""
        return self._replace(bends=self.bends[:, :0])

    def convex(self) -> "Stencil":
        """Without negative weights either: an average, which cannot amplify an error."""
        return self.flat()._replace(weights=self.averages)


@dataclass(frozen=True, eq=False)
class Chart:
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
    def of(cls, anchors: View, typical: Points) -> "Chart":
        return cls(*anchors, Frame.of(anchors.features, typical))

    @cached_property
    def points(self) -> Points:
        return self.frame(self.features)

    @property
    def cost(self) -> float:
        """Nominal seconds to locate one query."""
        rows = self.frame.axes.shape[1] + 1
        return 1e-6 * (
            1.5 + 0.15 * rows**2 + 1e-4 * (rows + 6) * min(len(self.features), _MOST_NODES)
        )

    def focused(self, values: np.ndarray) -> "Chart":
        """The same anchors, with distance measured by how these values of theirs vary."""
        terms, fit = self._quadratic
        size, bent = self.points.shape[1], terms.shape[1]
        coefficients = fit @ (values - values.mean())
        hessian = np.zeros((size, size))
        hessian[pairs(size, bent)] = coefficients[:bent]
        gradients = self.points @ (hessian + hessian.T) + coefficients[bent:-1]
        return replace(self, frame=self.frame.along(gradients * _trust(self.points)[:, None]))

    def find(self, view: View) -> np.ndarray:
        """The anchor that each observation is, or −1."""
        return look_up(*self._index, fingerprints(view.observations))

    def beyond(self, view: View) -> np.ndarray:
        """Which observations have a feature outside the anchors' range."""
        low, high = self._range
        return ((view.features < low) | (view.features > high)).any(1)

    def locate(self, view: View, workers: Workers) -> Stencil:
        found, size = self.find(view), self.points.shape[1] + 1
        indices = np.repeat(found[:, None], size, 1)
        weights, norms = np.zeros(indices.shape), np.ones(len(found))
        weights[:, 0] = 1
        points = self.frame(view.features)
        others = np.flatnonzero(found < 0)
        if len(others):
            places, inverse = distinct(view.features[others])
            solved = shared_weights(self._interpolator, points[others[places]], self.cost, workers)
            indices[others] = self._nodes[solved.indices][inverse]
            weights[others] = solved.weights[inverse]
            inside = self.frame.spans(view.features[others], self.features[0])
            norms[others] = np.where(inside, solved.norm[inverse], np.inf)
        starts, shape = np.arange(0, weights.size + 1, size), (len(found), len(self.features))
        positive = np.maximum(weights, 0)
        matrix, averages = (
            sparse.csr_array((part.ravel(), indices.ravel(), starts), shape)
            for part in (weights, positive / positive.sum(1, keepdims=True))
        )
        heaviest = np.take_along_axis(indices, weights.argmax(1)[:, None], 1)
        support = np.where(abs(weights) > _ZERO_WEIGHT, indices, heaviest)
        terms, fit = self._quadratic
        curvature = fit[: terms.shape[1]]
        bends = (products(points, terms.shape[1]) - matrix @ terms) * _trust(points)[:, None]
        return Stencil(matrix, averages, bends, curvature, np.ascontiguousarray(support.T), norms)

    def filled(self, table: Table) -> Table:
        """A table with values for forbidden actions too, which nearby queries may allow.

        Such an action falls as far short of the best as at the nearest anchor that allows it.
        """
        if self.allowed.all():
            return table
        best = np.where(self.allowed, table, -np.inf).max(1, keepdims=True)
        shortfall = np.where(self.allowed, table - best, 0)
        return best + np.take_along_axis(shortfall, self._lenders, 0)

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
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(fingerprints(self.observations), return_index=True)

    @cached_property
    def _nodes(self) -> np.ndarray:
        """The anchors that interpolation uses: one at each different point."""
        return distinct(self.points.round(7))[0][:_MOST_NODES]

    @cached_property
    def _interpolator(self) -> LocalInterpolator:
        return LocalInterpolator(self.points[self._nodes])

    @cached_property
    def _quadratic(self) -> tuple[np.ndarray, np.ndarray]:
        """The quadratic terms at each anchor, and the least-squares map to their coefficients."""
        terms = products(self.points, min(len(self._nodes) // _ANCHORS_PER_TERM, _MOST_TERMS))
        design = np.hstack([terms, self.points, np.ones((len(terms), 1))])
        weighted = design.T * _trust(self.points)
        fit = np.linalg.pinv(weighted @ design, 1e-8, hermitian=True) @ weighted
        return terms, fit


def _trust(points: Points) -> np.ndarray:
    """Near 1 where the policy goes, and fading beyond, where one quadratic cannot hold."""
    return 1 / (1 + ((points**2).sum(1) / 9) ** 2) ** 2
