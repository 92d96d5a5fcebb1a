"""Extending values from anchors to every other state.

A query that is an anchor has weight 1 on it. Any other gets the weights θ of least ℓ1 norm, charged
for distance, that reproduce linear functions of the features. Those would misjudge a curved
function by an amount that depends on how far apart the anchors lie, so their error on a quadratic
trend through all anchors is subtracted. That costs far less than solving for weights which
reproduce quadratics, whose programs have (F + 1)(F + 2) / 2 rows instead of F + 1.

`AnchorInterpolator` and `Stencil` work on NumPy arrays, and in a trace under `jax.enable_x64()`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jax.tree_util import register_dataclass, register_static
from scipy import sparse

from ... import xla
from ...approximation.local import LocalInterpolator, LocalSettings
from ...approximation.quadratic import REACH, Trend, products, trust
from ...approximation.rows import Lookup, Rows, distinct
from ...approximation.scaling import Frame, Points
from ...approximation.spread import nearest
from ...arrays import namespace
from ...mdp.transitions import Table
from ...parallel import Executor
from ...policy import View

# Each worker compiles the solver first. That pays only in a batch of this many nominal seconds.
_SHARED_SECONDS = 5.0


@register_static
@dataclass(frozen=True)
class InterpolationSettings(LocalSettings):
    """All that interpolation depends on, apart from the anchors. A policy is saved with them."""

    # A solve's time grows with about the fourth power of the dimensions. Past this many, weights
    # match the leading ones, and the trend's slopes account for the rest.
    matched_dimensions: int = 16
    # Weights go to nodes: anchors that differ in so many decimals. A table may list far too many.
    node_decimals: int = 7
    most_nodes: int = 1 << 15
    # Each product in the trend needs this many anchors, and memory limits their number.
    anchors_per_product: int = 6
    most_products: int = 120
    # The ridge on the trend's slopes matters only with about as many dimensions as anchors.
    ridge: float = 1e-3
    weakest: float = 1e-5  # a direction this much weaker than the strongest is left out of the fit
    reach: float = REACH
    # Rounding errors: in a weight, and in a query's distance from the anchors' range and span.
    zero_weight: float = 1e-9
    range_margin: float = 1e-4
    span_margin: float = 1e-3


@register_dataclass
@dataclass(frozen=True, eq=False)
class AnchorSet:
    """Anchors, and the frame in which distances between them are measured."""

    observations: Rows
    features: Points
    allowed: np.ndarray
    frame: Frame
    settings: InterpolationSettings

    @classmethod
    def of(cls, anchors: View, typical: Points) -> Self:
        return cls(*anchors, Frame.of(anchors.features, typical), InterpolationSettings())

    @cached_property
    def points(self) -> Points:
        return self.frame(self.features)

    @property
    def cost(self) -> float:
        """Nominal seconds to locate one query."""
        rows, nodes = self._matched + 1, min(len(self.features), self.settings.most_nodes)
        searching, solving = 1e-4 * (rows + 6) * nodes, 0.15 * rows**2 + 2e-6 * rows**6
        return 1e-6 * (1.5 + searching + solving + 0.1 * self.features.shape[1])

    @cached_property
    def interpolator(self) -> "AnchorInterpolator":
        settings, (matched, unmatched) = self.settings, np.hsplit(self.points, [self._matched])
        nodes = distinct(matched.round(settings.node_decimals))[0][: settings.most_nodes]
        margin = settings.range_margin * self.frame.scale
        return AnchorInterpolator(
            settings=settings,
            frame=self.frame,
            lookup=Lookup.of(self.observations),
            nodes=nodes,
            local=LocalInterpolator.of(matched[nodes], settings),
            unmatched=unmatched,
            trend=self._trend,
            first=self.features[0],
            low=self.features.min(0) - margin,
            high=self.features.max(0) + margin,
        )

    def locate(self, view: View, workers: Executor) -> "Stencil":
        """For a batch that may be large enough to share. An accelerator keeps it all."""
        large = self.cost * len(view.features) >= _SHARED_SECONDS
        shared = large and workers.remote and xla.on_cpu()
        return self.interpolator.locate(view, workers if shared else None)

    def focused(self, values: np.ndarray) -> Self:
        """The same anchors, with distance measured by how these values of theirs vary."""
        points, weights = self.points, trust(self.points, self.settings.reach)[:, None]
        gradients = self._trend.gradients(points, values - values[0])
        return replace(self, frame=self.frame.along(gradients * weights, points * weights))

    def filled(self, table: Table) -> Table:
        """A table with values for forbidden actions too, which nearby queries may allow.

        Such an action falls as far short of the best as at the nearest anchor that allows it.
        """
        if self.allowed.all():
            return table
        best = np.where(self.allowed, table, -np.inf).max(1, keepdims=True)
        shortfall = np.where(self.allowed, table - best, 0)
        return best + np.take_along_axis(shortfall, self._nearest_allowing, 0)

    @property
    def _matched(self) -> int:
        return min(self.frame.axes.shape[1], self.settings.matched_dimensions)

    @cached_property
    def _trend(self) -> Trend:
        points, settings = self.points, self.settings
        most = min(len(points) // settings.anchors_per_product, settings.most_products)
        return Trend.of(
            points, trust(points, settings.reach), most, settings.ridge, settings.weakest
        )

    @cached_property
    def _nearest_allowing(self) -> np.ndarray:
        anchors = np.indices(self.allowed.shape)[0]
        for action, allows in enumerate(self.allowed.T):
            if allows.any() and not allows.all():
                near = nearest(self.points[allows], self.points[~allows])[0]
                anchors[~allows, action] = np.flatnonzero(allows)[near]
        return anchors


class AnchorInterpolator(NamedTuple):
    """What locating a query needs, all of which follows from an `AnchorSet`."""

    settings: InterpolationSettings
    frame: Frame
    lookup: Lookup  # of the anchors' observations
    nodes: np.ndarray  # the anchor at each of the points of `local`
    local: LocalInterpolator
    unmatched: Points  # the anchors in the dimensions that θ does not match
    trend: Trend
    first: np.ndarray  # one anchor's features
    low: np.ndarray  # the range of each feature
    high: np.ndarray

    def locate(self, view: View, workers: Executor | None = None) -> "Stencil":
        xp, settings, trend = namespace(view.features), self.settings, self.trend
        points = self.frame(view.features)
        anchors, matched = len(self.unmatched), points.shape[1] - self.unmatched.shape[1]
        found = self.lookup.find(view.observations)[:, None]
        nodes, weights = self._solve(points[:, :matched], view.features, found[:, 0] < 0, workers)
        indices = xp.where(found < 0, xp.asarray(self.nodes)[nodes], found)
        weights = xp.where(found < 0, weights, np.eye(1, matched + 1))

        positive = xp.maximum(weights, 0)
        signed = _sparse(indices, weights, anchors)
        averages = _sparse(indices, positive / positive.sum(1, keepdims=True), anchors)
        carrying = abs(weights) > settings.zero_weight
        support = xp.where(carrying, indices, xp.where(carrying, indices, 0).max(1)[:, None])
        inside = self.frame.distance_from_span(view.features, self.first) < settings.span_margin
        norms = xp.where(inside | (found[:, 0] >= 0), abs(weights).sum(1), np.inf)

        errors = products(points, trend.pairs) - signed @ trend.products
        curvature = Correction(errors * trust(points, settings.reach)[:, None], trend.curvature)
        slope = Correction(points[:, matched:] - signed @ self.unmatched, trend.slopes[matched:])
        slope = slope if self.unmatched.size else None
        return Stencil(signed, averages, support.T.copy(), norms, slope, curvature)

    def beyond(self, view: View) -> np.ndarray:
        """Which observations have a feature outside the anchors' range."""
        outside = (view.features < self.low) | (view.features > self.high)
        return namespace(outside).any(outside, axis=1)

    def padded(self, count: int) -> Self:
        """With room for `count` anchors, so that sets of different sizes compile once."""
        slopes, curvature, terms = self.trend
        return self._replace(
            lookup=Lookup(*(pad_rows(part, count, "edge") for part in self.lookup)),
            nodes=pad_rows(self.nodes, count),
            unmatched=pad_rows(self.unmatched, count),
            trend=Trend(
                pad_rows(slopes.T, count).T, pad_rows(curvature.T, count).T, pad_rows(terms, count)
            ),
        )

    def _solve(
        self, points: Points, features: Points, wanted: np.ndarray, workers: Executor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights. The host solves only the `wanted` queries, and equal ones once."""
        if namespace(points) is not np:
            return self.local.weights(points)
        shape = len(points), points.shape[1] + 1
        nodes, weights = np.zeros(shape, int), np.zeros(shape)
        places, inverse = distinct(features[wanted])
        queries, workers = points[wanted][places], workers or Executor()
        parts = workers.map(self.local.weights, np.array_split(queries, workers.count))
        solved = zip(*parts, strict=True)
        nodes[wanted], weights[wanted] = (np.concatenate(part)[inverse] for part in solved)
        return nodes, weights


class Correction(NamedTuple):
    """What weights get wrong about some terms of the trend."""

    errors: np.ndarray  # a row for each query, a column for each term
    fit: np.ndarray  # from the anchors' values to the terms' coefficients

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.errors @ (self.fit @ values)


class Stencil(NamedTuple):
    """How the values of some queries follow from those of the anchors."""

    weights: sparse.csr_array  # θ, a row for each query
    averages: sparse.csr_array  # θ's positive part, scaled to sum to 1
    support: np.ndarray  # the anchors that carry weight, a column for each query
    norms: np.ndarray  # ‖θ‖₁, infinite outside the anchors' span
    slope: Correction | None  # along the dimensions that θ does not match
    curvature: Correction | None

    def extend(self, values: np.ndarray) -> np.ndarray:
        """The anchors' values, or a table of them, interpolated at each query."""
        return self._sloped(self.weights, values)

    def average(self, values: np.ndarray) -> np.ndarray:
        """The same without negative weights."""
        return self._sloped(self.averages, values)

    def clip_values(self, greatest: np.ndarray, best: np.ndarray) -> np.ndarray:
        """The queries' values, from their highest interpolated action values and the anchors' own.

        Extrapolation may lower a value but not raise it, or the maximum over actions would chase
        its errors. Curvature may move it either way, within the range of the anchors behind it.
        """
        xp = namespace(greatest)
        values = xp.minimum(greatest, self.average(best))
        if self.curvature is None:
            return values
        nearby = xp.asarray(best)[self.support]
        lowest = xp.minimum(values, nearby.min(0))
        return xp.clip(values + self.curvature(best), lowest, nearby.max(0))

    def flat(self) -> Self:
        """Without corrections."""
        return self._replace(slope=None, curvature=None)

    def convex(self) -> Self:
        """Without negative weights either: an average, which cannot amplify an error."""
        return self.flat()._replace(weights=self.averages)

    def _sloped(self, weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
        return weights @ values if self.slope is None else weights @ values + self.slope(values)


class _Gather(NamedTuple):
    """A sparse matrix in a trace, with equally many entries in each row."""

    indices: Any
    entries: Any

    def __matmul__(self, values: Any) -> Any:
        xp = namespace(self.indices)
        return xp.einsum("nm,nm...->n...", self.entries, xp.asarray(values)[self.indices])


def _sparse(indices: np.ndarray, entries: np.ndarray, columns: int) -> Any:
    if namespace(entries) is not np:
        return _Gather(indices, entries)
    starts = np.arange(0, entries.size + 1, entries.shape[1])
    return sparse.csr_array((entries.ravel(), indices.ravel(), starts), (len(entries), columns))


def pad_rows(array: np.ndarray, count: int, mode: Any = "constant") -> np.ndarray:
    return np.pad(array, [(0, count - len(array))] + [(0, 0)] * (array.ndim - 1), mode)
