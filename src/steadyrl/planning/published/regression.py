"""Action values that are linear in a basis, and their least-squares fit."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from .basis import Vectors
from .design import Points
from .pairs import Counts
from .policy import Fit, Prediction

# Directions this much weaker than the strongest are dropped: the features of a float32 model
# that depend on each other exactly still differ by about 1e-7.
_WEAKEST_DIRECTION = 1e-6


@dataclass(frozen=True, eq=False)
class LinearValues(Fit):
    """Q̂ = wᵀφ, with one w for each group of actions."""

    weights: Float[np.ndarray, "groups d"]

    def predict(self, vectors: Vectors) -> Prediction:
        count, members, size = vectors.shape
        values = vectors.reshape(-1, size) @ self.weights.T
        return Prediction(values.reshape(count, members * len(self.weights)))


class Regression:
    """Least squares on fixed points, factorised once for any number of targets.

    A point counts once for each of its samples. A group without points gets the worst target.
    """

    def __init__(self, points: Points, counts: Counts) -> None:
        self._rows = points.by_group()
        self._solvers = [
            _solver(points.vectors[rows], counts[rows])
            if len(rows)
            else _solver(points.vectors, counts).sum(1, keepdims=True)
            for rows in self._rows
        ]

    def fit(self, targets: Float[np.ndarray, " points"]) -> LinearValues:
        worst = targets.min(keepdims=True)
        chosen = (targets[rows] if len(rows) else worst for rows in self._rows)
        return LinearValues(np.array(list(map(np.matmul, self._solvers, chosen))))


def _solver(vectors: Float[np.ndarray, "n d"], counts: Counts) -> Float[np.ndarray, "d n"]:
    """The matrix that takes targets to weights. Columns are scaled, so units do not matter."""
    roots = np.sqrt(counts)
    weighted = roots[:, None] * vectors
    lengths = np.linalg.norm(weighted, axis=0)
    lengths[lengths == 0] = 1
    return np.linalg.pinv(weighted / lengths, _WEAKEST_DIRECTION) * roots / lengths[:, None]
