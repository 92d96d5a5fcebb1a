"""A quadratic fitted to values at some points."""

from typing import NamedTuple

import numpy as np

from .frame import Points, pairs, products

# Each quadratic term needs this many points, and memory limits their number.
_POINTS_PER_TERM, _MOST_TERMS = 6, 120
# A ridge on the slopes, as a share of a typical dimension's variation. It matters only when there
# are about as many dimensions as points.
_RIDGE = 1e-3
# The fit fades out at this distance from the centre, where typical points lie at 1.
_REACH = 3.0


class Trend(NamedTuple):
    """Weighted least squares, as linear maps from the points' values to the coefficients."""

    terms: Points  # the quadratic terms at each point
    curvature: np.ndarray  # gives their coefficients
    slopes: np.ndarray  # gives those of the linear terms

    @classmethod
    def of(cls, points: Points) -> "Trend":
        terms = products(points, min(len(points) // _POINTS_PER_TERM, _MOST_TERMS))
        design = np.hstack([terms, points, np.ones((len(points), 1))])
        weighted, linear = design.T * trust(points), terms.shape[1] + np.arange(points.shape[1])
        gram = weighted @ design
        gram[linear, linear] += _RIDGE * gram[linear, linear].sum() / max(len(linear), 1)
        fit = np.linalg.pinv(gram, 1e-10, hermitian=True) @ weighted
        # A constant has neither slope nor curvature, whatever the rounding.
        fit -= fit.mean(1, keepdims=True)
        return cls(terms, fit[: terms.shape[1]], fit[linear])

    def gradients(self, points: Points, values: np.ndarray) -> Points:
        """The gradient at each of the points, given their values."""
        hessian = np.zeros((points.shape[1],) * 2)
        hessian[pairs(points.shape[1], len(self.curvature))] = self.curvature @ values
        return points @ (hessian + hessian.T) + self.slopes @ values


def trust(points: Points) -> np.ndarray:
    """Near 1 among typical points, and fading beyond, where one quadratic cannot hold."""
    return 1 / (1 + ((points**2).sum(1) / _REACH**2) ** 2) ** 2
