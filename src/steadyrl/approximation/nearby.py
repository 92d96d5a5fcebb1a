"""The simplex with each query's own few candidates: near points, and a set that reaches anywhere.

To find near points without sorting, all are dealt in spatial order into groups, so that neighbours
land in different groups, and each group gives its nearest.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from .batches import BatchSolver, power_of_two
from .lanes import dot, pick, take
from .simplex import Solution, minimise
from .span import spanning_order

# Near candidates per weight, and their least number. Time grows in proportion.
GROUPS_PER_WEIGHT, LEAST_GROUPS = 8, 24
# Points are stored in arrays of this length, times a power of this factor. Padding is never
# searched, so it costs memory alone, and it spares a compilation whenever the points grow.
LEAST_ROOM, ROOM_FACTOR = 4096, 8
# In bases up to this size, moving the centre saves too few pivots to pay.
FIXED_CENTRE_SIZE = 24


def group_count(features: int) -> int:
    """How many near candidates a query has."""
    return max(GROUPS_PER_WEIGHT * (features + 1), LEAST_GROUPS)


class NearbySolver:
    """Finds affine weights at the costs 1 + locality × squared distance."""

    def __init__(self, points: np.ndarray, locality: float, tolerances: Sequence[float]) -> None:
        self._batches = BatchSolver(_arrange(points, locality), tolerances)

    def solve(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices and weights of each query."""
        return self._batches.solve(len(queries), queries.__getitem__)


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
    def cpu_lanes(self) -> int:
        # Many hide the overhead of small steps. A lone query pays for all, so dear ones get few.
        return 32 if self.size <= 8 else 16 if self.size <= 24 else 8

    @property
    def lane_bytes(self) -> int:
        return 8 * self.size * (2 * self.size + self.layers.shape[2])

    def solve(self, inputs: Array, tolerance: Array) -> Solution:
        spanning = jnp.broadcast_to(self.spanning[:, None], (self.size, inputs.shape[1]))
        chosen = jnp.concatenate([spanning, self._near(inputs)])
        points = jnp.moveaxis(take(self.points, chosen), -1, 0)
        offsets = points - inputs[:, None]
        candidates = _NearAnchors(points, 1 + self.locality * dot(offsets, offsets))
        # The dual (1, 0) prices every point at 1, which as a centre favours the nearest.
        centre = jnp.ones(() if self.size <= FIXED_CENTRE_SIZE else chosen.shape)
        solution = minimise(candidates, _affine(inputs), self.inverse, centre, tolerance)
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


def _affine(points: Array) -> Array:
    return jnp.concatenate([jnp.ones((1, *points.shape[1:])), points])


def _arrange(points: np.ndarray, locality: float) -> _Problem:
    count, features = points.shape
    groups = group_count(features)
    room = LEAST_ROOM
    while room < count:
        room *= ROOM_FACTOR
    room += -room % groups

    columns = np.column_stack([np.ones(count), points])
    order = KDTree(columns, leafsize=4, compact_nodes=False).indices
    columns = columns[order]
    spanning = spanning_order(columns)[: features + 1]

    # Padding is a copy of the first point, which the search sees at infinity.
    members, stored = np.full(room, order[0], np.int32), np.tile(columns[0, 1:], (room, 1))
    members[:count], stored[:count] = order, columns[:, 1:]
    layers = stored.astype(np.float32)
    layers[count:] = np.inf
    return _Problem(
        points=stored,
        layers=layers.reshape(room // groups, groups, features).transpose(0, 2, 1),
        members=members,
        used_layers=np.int32(math.ceil(count / groups)),
        spanning=spanning,
        inverse=np.linalg.inv(columns[spanning].T),
        locality=np.float64(locality),
    )
