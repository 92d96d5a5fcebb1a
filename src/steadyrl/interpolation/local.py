"""Affine weights over the anchors near each query, at a cost that grows slowly with their count."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from ..errors import SteadyError
from .batches import BatchSolver, power_of_two
from .lanes import dot, pick, take
from .simplex import Solution, minimise
from .span import as_points, spanning_order
from .weights import Weights

# Near candidates per weight, and their least number: enough to surround almost every query.
GROUPS_PER_WEIGHT, LEAST_GROUPS = 8, 24
# Above this many groups, a solve is dear enough to compile a smaller one for few points.
FIXED_GROUPS = 128
# Points are stored in arrays of this length, times a power of this factor. Padding is never
# searched, so it costs memory alone, and it spares a compilation whenever the points grow.
LEAST_ROOM, ROOM_FACTOR = 4096, 8
# The objective is proven to be within the first of these shares of the best over the candidates.
# Points that almost coincide can put that beyond float64, and their queries move down the list.
TOLERANCES = (1e-7, 1e-5, 1e-3, 1e-1)


class LocalInterpolator:
    """Minimises Σ (1 + locality ‖x_i − x‖²) |θ_i| subject to Σ θ_i = 1 and Σ θ_i x_i = x.

    The minimum is over a query's own candidates: some near points, and F + 1 far-flung ones that
    reach any query. To find near ones without sorting, the points are dealt in spatial order into
    groups, so that neighbours land in different groups, and each group gives its nearest.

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
        self._lookup = _Lookup(self.points)
        self._solver = BatchSolver(
            _arrange(self.points, locality), self.points.shape[1], TOLERANCES
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the points alone: device arrays would come back in float32."""
        return type(self), (self.points, self.locality)

    def weights(self, queries: np.ndarray) -> Weights:
        """The weights of each row of `queries`, on F + 1 points."""
        queries = as_points(queries, "queries", self.points.shape[1])
        nearest, equal = self._lookup.find(queries)
        between = np.flatnonzero(~equal)
        found = self._solver.solve(len(between), lambda rows: queries[between[rows]])
        if len(between) == len(queries):
            return Weights.of(*found, np.ones(len(queries), bool))
        indices = np.repeat(nearest[:, None], queries.shape[1] + 1, axis=1)
        weights = np.zeros(indices.shape)
        weights[:, 0] = 1
        indices[between], weights[between] = found
        return Weights.of(indices, weights, np.ones(len(queries), bool))


class _Lookup:
    """Finds the queries that are points themselves, as most are when states lie on a lattice."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        self._mixers = np.random.default_rng(0).integers(2**63, size=points.shape[1], dtype="u8")
        keys = self._keys(points)
        self._order = keys.argsort().astype(np.int32)
        self._sorted = keys[self._order]

    def find(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the only point that it could equal, and whether it does."""
        keys = self._keys(queries)
        places = self._sorted[:-1].searchsorted(keys)
        matches, equal = self._order[places], self._sorted[places] == keys
        equal[equal] = (self._points[matches[equal]] == queries[equal]).all(axis=1)
        return matches, equal

    def _keys(self, points: np.ndarray) -> np.ndarray:
        bits = (points + 0.0).view(np.uint64)  # Adding zero turns −0.0 into 0.0.
        # Round numbers differ only in their high bits, which a product alone would shift out.
        return (bits ^ (bits >> 32)) @ (self._mixers | 1)


class _Problem(NamedTuple):
    """Points in spatial order, cut into layers that each hold one member of every group."""

    points: Float[np.ndarray, "room F"]
    layers: Float[np.ndarray, "layers F groups"]
    members: Int[np.ndarray, " room"]
    used_layers: np.int32
    spanning: Int[np.ndarray, " m"]
    inverse: Float[np.ndarray, "m m"]
    locality: np.float64

    @property
    def size(self) -> int:
        return len(self.inverse)

    @property
    def lane_bytes(self) -> int:
        return 8 * self.size * (2 * self.size + self.layers.shape[2])

    def solve(self, inputs: Array, tolerance: Array) -> Solution:
        spanning = jnp.broadcast_to(self.spanning[:, None], (self.size, inputs.shape[1]))
        chosen = jnp.concatenate([spanning, self._near(inputs)])
        points = jnp.moveaxis(take(self.points, chosen), -1, 0)
        offsets = points - inputs[:, None]
        candidates = _NearAnchors(points, 1 + self.locality * dot(offsets, offsets))
        solution = minimise(candidates, _affine(inputs), self.inverse, jnp.ones(()), tolerance)
        indices = take(self.members, pick(chosen, solution.indices))
        return solution._replace(indices=indices)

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


class _NearAnchors(NamedTuple):
    """Each lane's own candidates, with features (1, x_i)."""

    points: Float[Array, "F anchors lanes"]
    costs: Float[Array, "anchors lanes"]

    def columns(self, indices: Array) -> Array:
        return _affine(pick(self.points, indices, axis=1))

    def prices(self, dual: Array) -> Array:
        return dual[0] + dot(self.points, dual[1:, None])

    def recentre(self, centre: Array, prices: Array, reach: Array) -> Array:
        """Stay at the dual (1, 0), which prices all at 1 and so favours the nearest."""
        return centre


def _affine(points: Array) -> Array:
    return jnp.concatenate([jnp.ones((1, *points.shape[1:])), points])


def _arrange(points: np.ndarray, locality: float) -> _Problem:
    count, features = points.shape
    groups = max(GROUPS_PER_WEIGHT * (features + 1), LEAST_GROUPS)
    groups = min(groups, max(power_of_two(count), FIXED_GROUPS))
    room = LEAST_ROOM
    while room < count:
        room *= ROOM_FACTOR
    room += -room % groups

    columns = np.column_stack([np.ones(count), points])
    order = KDTree(columns, leafsize=4, compact_nodes=False).indices
    columns = columns[order]
    spanning = spanning_order(columns)[: features + 1]
    if count <= features or np.linalg.matrix_rank(columns[spanning]) <= features:
        raise SteadyError(
            f"The {count} points do not span their {features} features. Add points, or drop the "
            "features that are constant or follow from others."
        )

    members, stored = np.full(room, order[0], np.int32), np.tile(columns[0, 1:], (room, 1))
    members[:count], stored[:count] = order, columns[:, 1:]
    layers = stored.astype(np.float32)
    layers[count:] = np.inf
    return _Problem(
        points=stored,
        layers=layers.reshape(room // groups, groups, features).transpose(0, 2, 1),
        members=members,
        used_layers=np.int32(-(-count // groups)),
        spanning=spanning,
        inverse=np.linalg.inv(columns[spanning].T),
        locality=np.float64(locality),
    )
