"""The space that a set of anchors spans, in coordinates that suit the solver."""

from typing import Any

import numpy as np
import scipy.linalg

from ..errors import SteadyError

# A direction this much thinner than the widest is the rounding error of a dependent feature.
RANK_TOLERANCE = 1e-11
# A query is in the span if it misses it by no more than this share of its own size.
SPAN_TOLERANCE = 1e-9


class Span:
    """The span of some anchors. Each feature is judged on its own scale, so units do not matter.

    The weights of a query are the same in any coordinates. In these, the anchors' features are
    orthonormal, which keeps bases as well conditioned as they can be.
    """

    def __init__(self, anchors: np.ndarray) -> None:
        largest = np.abs(anchors).max(axis=0, initial=0)
        self._unused = largest == 0
        self.scales = np.where(self._unused, 1, largest)
        _, widths, axes = np.linalg.svd(anchors / self.scales, full_matrices=False)
        self.rank = int((widths > RANK_TOLERANCE * widths.max(initial=0)).sum())
        self._axes = axes[: self.rank]
        self.whitening = self._axes / widths[: self.rank, None] / self.scales

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """The coordinates of each point's projection."""
        # Unlike a matrix product, this rounds a row the same way whatever its company.
        return np.einsum("nd,rd->nr", points, self.whitening)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is a combination of the anchors."""
        if self.rank == len(self.scales):
            return np.ones(len(points), bool)
        scaled = points / self.scales
        missed = np.abs(scaled - scaled @ self._axes.T @ self._axes).max(axis=1)
        close = missed <= SPAN_TOLERANCE * np.abs(scaled).max(axis=1)
        return close & ~points[:, self._unused].any(axis=1)


def spanning_order(rows: np.ndarray) -> np.ndarray:
    """Row indices, led by a basis in which each is the farthest from the span of those before."""
    return scipy.linalg.qr(rows.T, mode="r", pivoting=True, check_finite=False)[-1]


def as_points(values: Any, name: str, features: int | None = None) -> np.ndarray:
    """Check that `values` is a finite matrix with a point in each row, and make it float64."""
    points = as_numbers(values, name)
    if points.ndim != 2 or features not in (None, points.shape[1]):
        wanted = "features" if features is None else features
        raise SteadyError(
            f"The {name} have shape {points.shape}. Give one per row, in shape (count, {wanted})."
        )
    if not np.isfinite(points).all():
        row = np.isfinite(points).all(axis=1).argmin()
        raise SteadyError(f"Row {row} of the {name} is {points[row]}. Give finite numbers only.")
    return points


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Check that `values` is an array of real numbers, and make it float64."""
    try:
        return np.asarray(values).astype(np.float64, order="C", casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise SteadyError(f"The {name} must be an array of real numbers: {error}") from None
