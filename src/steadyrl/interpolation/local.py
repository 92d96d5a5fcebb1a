"""Affine weights over the anchors near each query."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from scipy.spatial import KDTree

from steadyrl.interpolation import simplex
from steadyrl.interpolation.weights import Weights, in_blocks


class LocalInterpolator:
    """Minimises Σ (1 + locality·‖x_i − x‖²)|θ_i| subject to Σ θ_i = 1 and Σ θ_i x_i = x."""

    def __init__(self, points: np.ndarray, locality: float = 1.0) -> None:
        self.points = np.asarray(points, float)
        self.locality = locality
        self._columns = np.column_stack([np.ones(len(points)), self.points])
        size = self._columns.shape[1]
        self._spanning = scipy.linalg.qr(self._columns.T, mode="r", pivoting=True)[1][:size]
        self._inverse = np.linalg.inv(self._columns[self._spanning].T)
        self._tree = KDTree(self._columns)

    def weights(self, queries: np.ndarray) -> Weights:
        """Weights of each row of `queries`, on F + 1 anchors."""
        targets = np.column_stack([np.ones(len(queries)), queries])
        count, size = targets.shape
        indices, weights = np.zeros((count, size), int), np.zeros((count, size))
        if count:
            near = self._tree.query(targets, max(24, 8 * size))[1] % len(self.points)
            chosen = np.column_stack([np.broadcast_to(self._spanning, (count, size)), near])
            slots, weights = in_blocks(
                lambda c, q: _solve(self._columns[c], q, self._inverse, self.locality),
                chosen,
                targets,
            )
            indices = np.take_along_axis(chosen, slots, 1)
        return Weights(indices, weights, np.abs(weights).sum(1), np.ones(count, bool))


@jax.jit
def _solve(columns: Array, queries: Array, inverse: Array, locality: float) -> tuple:
    costs = 1 + locality * ((columns - queries[:, None]) ** 2).sum(2)
    solve = jax.vmap(simplex.solve, (0, 0, 0, None, None))
    return solve(columns, costs, queries, jnp.arange(len(inverse)), inverse)
