"""How the values of some queries follow from those of the anchors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Correction(NamedTuple):
    """What weights get wrong about some terms of a fitted trend."""

    errors: np.ndarray  # a row for each query, a column for each term
    fit: np.ndarray  # from the anchors' values to the terms' coefficients

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.errors @ (self.fit @ values)


class Stencil(NamedTuple):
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

    def clip_values(self, hoped: np.ndarray, best: np.ndarray) -> np.ndarray:
        """The queries' values, from their highest interpolated action values and the anchors' own.

        Extrapolation may lower a value but not raise it, or the maximum over actions would chase
        its errors. Curvature may move it either way, within the range of the anchors behind it.
        """
        values = np.minimum(hoped, self.average(best))
        if self.curvature is None:
            return values
        evidence = best[self.support]
        lowest = np.minimum(values, evidence.min(0))
        return np.clip(values + self.curvature(best), lowest, evidence.max(0))

    def flat(self) -> "Stencil":
        """Without corrections."""
        return self._replace(slope=None, curvature=None)

    def convex(self) -> "Stencil":
        """Without negative weights either: an average, which cannot amplify an error."""
        return self.flat()._replace(weights=self.averages)

    def _sloped(self, weights: sparse.csr_array, values: np.ndarray) -> np.ndarray:
        return weights @ values if self.slope is None else weights @ values + self.slope(values)
