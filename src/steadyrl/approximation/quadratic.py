"""Polynomials of degree two: their basis, and a trend fitted to values at some points."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..arrays import namespace
from .regression import least_squares
from .scaling import Points

Pairs = tuple[np.ndarray, ...]  # the two dimensions in each product

# Where typical points lie at a distance of 1 from the centre, one quadratic holds up to this.
REACH = 3.0


@cache
def leading_pairs(dimensions: int, most: int) -> Pairs:
    """All pairs among as many leading dimensions as give at most `most` pairs."""
    return np.triu_indices(min(dimensions, (math.isqrt(8 * most + 1) - 1) // 2))


def products(points: Points, pairs: Pairs) -> Points:
    first, second = pairs
    return points[:, first] * points[:, second]


def quadratic_basis(points: Points, pairs: Pairs) -> Points:
    """The constant, the coordinates, and their products in these pairs."""
    xp = namespace(points)
    return xp.hstack([xp.ones((len(points), 1), points.dtype), points, products(points, pairs)])


def trust(points: Points, reach: float = REACH) -> np.ndarray:
    """Near 1 among typical points, and fading to 0 beyond the reach of a quadratic."""
    return 1 / (1 + ((points**2).sum(1) / reach**2) ** 2) ** 2


class Trend(NamedTuple):
    """Weighted least squares, as linear maps from the points' values to the coefficients."""

    slopes: np.ndarray  # gives those of the coordinates
    curvature: np.ndarray  # gives those of the products
    products: Points  # at each point

    @classmethod
    def of(
        cls, points: Points, weights: np.ndarray, most_products: int, ridge: float, weakest: float
    ) -> Self:
        """`ridge` acts on the slopes, as a share of a typical dimension's variation."""
        dimensions = points.shape[1]
        design = quadratic_basis(points, leading_pairs(dimensions, most_products))
        linear, penalties = slice(1, 1 + dimensions), np.zeros(design.shape[1])
        penalties[linear] = ridge * (weights @ points**2).sum() / max(dimensions, 1)
        fit = least_squares(design, weights, weakest, penalties)
        # A constant has neither slope nor curvature, whatever the rounding.
        fit -= fit.mean(1, keepdims=True)
        return cls(fit[linear], fit[1 + dimensions :], design[:, 1 + dimensions :].copy())

    @property
    def pairs(self) -> Pairs:
        return leading_pairs(len(self.slopes), len(self.curvature))

    def gradients(self, points: Points, values: np.ndarray) -> Points:
        """The gradient at each of the points, given their values."""
        hessian = np.zeros((points.shape[1],) * 2)
        hessian[self.pairs] = self.curvature @ values
        return points @ (hessian + hessian.T) + self.slopes @ values
