"""Affine weights that favour the points near each query."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import register_dataclass
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from ..errors import SteadyError
from .batches import BatchSolver, Problem, Shape, power_of_two, solve_traced
from .lanes import dot, pick, take
from .simplex import BasicSolution, minimise
from .span import Span, spanning_order
from .weights import AllAnchors

# The objective is proven to be within the first of these shares of the best over the candidates.
# Points that almost coincide can put that beyond float64, and their queries move down the list.
TOLERANCES = (1e-7, 1e-5, 1e-3, 1e-1)
# In bases up to this size, moving the centre saves too few pivots to pay.
FIXED_CENTRE_SIZE = 24


@dataclass(frozen=True)
class LocalSettings:
    """All that decides a query's weights, apart from the points."""

    locality: float = 1.0  # the charge κ for distance
    # Near candidates per weight, and their least number. Time grows in proportion.
    candidates_per_weight: int = 8
    least_candidates: int = 24
    # With many features, one matrix product prices this many shared points in the time of one of a
    # query's own. With few, the gain would not repay compiling a second solver.
    shared_speedup: int = 4
    many_features: int = 16
    # Points are stored in arrays of this length, times a power of this factor. Padding is never
    # searched, and spares a compilation as points grow. It sets how finely distances are compared.
    least_capacity: int = 4096
    capacity_factor: int = 8

    def capacity(self, count: int) -> int:
        capacity = self.least_capacity
        while capacity < count:
            capacity *= self.capacity_factor
        return capacity


@register_dataclass
@dataclass(frozen=True, eq=False)
class LocalInterpolator:
    """Minimises Σ (1 + κ ‖x_i − x‖²) |θ_i| subject to Σ θ_i = 1 and Σ θ_i x_i = x.

    The minimum is over a query's own candidates: about 8 (F + 1) near points, and F + 1 far-flung
    ones that reach any query. Where the points are few, all of them are candidates. No query's
    weights depend on the others.
    """

    problem: Problem

    @classmethod
    def of(cls, points: Float[np.ndarray, "K F"], settings: LocalSettings) -> Self:
        """For distinct points, scaled so that a typical squared distance is about 2."""
        count, features = points.shape
        columns = np.column_stack([np.ones(count), points])
        span = Span(columns)
        if span.rank <= features:
            raise SteadyError(
                f"The {count} points do not span their {features} features. Add points, or drop "
                "the features that are constant or follow from others."
            )
        near = max(settings.candidates_per_weight * (features + 1), settings.least_candidates)
        if features < settings.many_features or count > settings.shared_speedup * near:
            return cls(_NearPoints.of(columns, near, settings))
        shared = AllAnchors.of(span.coordinates(columns), None)
        return cls(_AllPoints(shared, points[shared.order].T, span.whitening, settings.locality))

    def weights(self, queries: Any) -> tuple[Int[np.ndarray, "n m"], Float[np.ndarray, "n m"]]:
        """Each query's m = F + 1 points, and their weights. For JAX arrays, see `solve_traced`."""
        if not queries.shape[1]:  # one point, which needs no solver to be compiled
            return np.zeros((len(queries), 1), int), np.ones((len(queries), 1))
        if isinstance(queries, Array):
            return solve_traced(self.problem, queries, TOLERANCES[0])  # type: ignore[return-value]
        return self._solver.solve(len(queries), queries.__getitem__)

    @cached_property
    def _solver(self) -> BatchSolver:
        return BatchSolver(self.problem, TOLERANCES)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the solver, whose device arrays would come back in float32."""
        return type(self), (self.problem,)


class _NearPoints(NamedTuple):
    """The problem with each query's own candidates.

    To find near points without sorting, all are dealt in spatial order into groups, so that
    neighbours land in different groups, and each group gives its nearest. A layer holds one member
    of every group.
    """

    points: Float[np.ndarray, "capacity F"]
    layers: Float[np.ndarray, "layers F groups"]
    members: Int[np.ndarray, " capacity"]
    used_layers: np.int32
    spanning: Int[np.ndarray, " m"]
    inverse: Float[np.ndarray, "m m"]
    locality: float

    @classmethod
    def of(cls, columns: Float[np.ndarray, "K m"], groups: int, settings: LocalSettings) -> Self:
        count, size = columns.shape
        depth = math.ceil(settings.capacity(count) / groups)
        order = KDTree(columns, leafsize=4, compact_nodes=False).indices
        spanning = spanning_order(columns[order])[:size]
        # Padding repeats points, which the search sees at infinity.
        members = np.resize(order, depth * groups).astype(np.int32)
        points = columns[members, 1:]
        layers = points.astype(np.float32)
        layers[count:] = np.inf
        return cls(
            points=points,
            layers=layers.reshape(depth, groups, size - 1).transpose(0, 2, 1),
            members=members,
            used_layers=np.int32(math.ceil(count / groups)),
            spanning=spanning,
            inverse=np.linalg.inv(columns[order[spanning]].T),
            locality=float(settings.locality),
        )

    @property
    def shape(self) -> Shape:
        size = len(self.inverse)
        # Many lanes hide the overhead of small steps. A lone query pays for all: dear ones get few.
        lanes = 32 if size <= 8 else 16 if size <= 24 else 8
        return Shape(size, lanes, 8 * size * (2 * size + self.layers.shape[2]))

    def solve(self, inputs: Array, tolerance: float) -> BasicSolution:
        spanning = jnp.broadcast_to(self.spanning[:, None], (len(self.inverse), inputs.shape[1]))
        chosen = jnp.concatenate([spanning, self._near(inputs)])
        points = jnp.moveaxis(take(self.points, chosen), -1, 0)
        candidates = _OwnCandidates(points, _costs(points, inputs, self.locality))
        # The dual (1, 0) prices every point at 1, which as a centre favours the nearest.
        centre = jnp.ones(() if len(self.inverse) <= FIXED_CENTRE_SIZE else chosen.shape)
        solution = minimise(candidates, _affine(inputs), self.inverse, centre, tolerance)
        return solution._replace(indices=take(self.members, pick(chosen, solution.indices)))

    def _near(self, queries: Array) -> Array:
        """The position of each group's nearest point."""
        layers, _, groups = self.layers.shape
        low_bits = power_of_two(layers) - 1
        queries = queries.astype(np.float32)

        def visit(layer: Array, nearest: Array) -> Array:
            members = lax.dynamic_index_in_dim(
                self.layers, layer, 0, False, allow_negative_indices=False
            )
            offsets = members[..., None] - queries[:, None]
            # Positive floats sort like their bits, so one minimum finds distance and layer.
            bits = lax.bitcast_convert_type(dot(offsets, offsets), np.int32)
            return jnp.minimum(nearest, bits & ~low_bits | layer)

        farthest = jnp.full((groups, queries.shape[1]), np.iinfo(np.int32).max, np.int32)
        nearest = lax.fori_loop(np.int32(0), self.used_layers, visit, farthest)
        return (nearest & low_bits) * groups + np.arange(groups, dtype=np.int32)[:, None]


class _OwnCandidates(NamedTuple):
    """Each lane's own candidates, with features (1, x_i)."""

    points: Float[Array, "F anchors lanes"]
    costs: Float[Array, "anchors lanes"]

    def columns(self, indices: Array) -> Array:
        return _affine(pick(self.points, indices, axis=1))

    def prices(self, dual: Array) -> Array:
        return dual[0] + dot(self.points, dual[1:, None])


class _AllPoints(NamedTuple):
    """The same problem with every point a candidate."""

    shared: AllAnchors
    points: Float[np.ndarray, "F anchors"]
    whitening: Float[np.ndarray, "m m"]  # from (1, x) to the coordinates of `shared`
    locality: float

    @property
    def shape(self) -> Shape:
        return self.shared.shape

    def solve(self, inputs: Array, tolerance: float) -> BasicSolution:
        query = dot(jnp.asarray(self.whitening)[..., None], _affine(inputs)[None], axis=1)
        costs = _costs(jnp.asarray(self.points)[..., None], inputs, self.locality)
        return self.shared.solve(jnp.concatenate([query, costs]), tolerance)


def _costs(points: Array, queries: Array, locality: float) -> Float[Array, "anchors lanes"]:
    offsets = points - queries[:, None]
    return 1 + locality * dot(offsets, offsets)


def _affine(points: Array) -> Array:
    return jnp.concatenate([jnp.ones((1, *points.shape[1:])), points])
