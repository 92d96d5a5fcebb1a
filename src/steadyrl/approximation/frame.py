"""Coordinates in which distances between feature vectors mean something."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from jaxtyping import Float

Points = Float[np.ndarray, "n dimensions"]

# Variation below this, relative to a feature's size or to other directions, is float32 rounding.
_ROUNDING = 3e-7
_THINNEST = 1e-5
# A query is outside the span if it misses it by this much, where typical points are 1 apart.
_OUTSIDE = 1e-3
# Keeps every direction at least a seventh as long as the longest: a fit may miss what matters.
_LEAST_STRENGTH = 0.02


@dataclass(frozen=True, eq=False)
class Frame:
    """Standardises features, then rotates them onto the directions that some points span.

    Typical points end up at a squared distance of about 2 from each other, whatever the units.
    """

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # orthonormal
    stretch: np.ndarray  # applied last, in the space of the axes

    @classmethod
    def of(cls, points: Points, typical: Points) -> "Frame":
        """The frame that spans `points`, with the centre and units of `typical` ones."""
        centre = np.median(typical, 0)
        scale = units(points, typical)
        standard = (points - centre) / scale
        # Far points are drawn in, so that they do not make the other directions look thin.
        pull = 1 / (1 + np.linalg.norm(standard, axis=1))
        standard = (standard - np.average(standard, 0, pull)) * pull[:, None]
        _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
        axes = axes[sizes > _THINNEST * max(sizes[0], 1)].T
        return cls(centre, scale, axes, np.eye(axes.shape[1]))

    def along(self, gradients: Points, points: Points) -> "Frame":
        """This frame, stretched where a function with these gradients varies, and shrunk elsewhere.

        Neighbours are then close in the directions that matter, which come first. Among those that
        do not, the ones in which the points spread come first.
        """
        if not gradients.any():
            return self
        varying, spreading = (part.T @ part / np.vdot(part, part) for part in (gradients, points))
        strengths, directions = np.linalg.eigh(varying + _LEAST_STRENGTH * spreading)
        lengths = np.sqrt(strengths / strengths.max() + _LEAST_STRENGTH)
        stretch = (directions * lengths / np.sqrt(np.mean(lengths**2)))[:, ::-1]
        return replace(self, stretch=self.stretch @ stretch)

    def __call__(self, features: Points) -> Points:
        return self.rotated(self.standard(features))

    def standard(self, features: Points) -> Points:
        """The features in common units, before any rotation."""
        return (features - self.centre) / self.scale

    def rotated(self, standard: Points) -> Points:
        return standard @ (self.axes @ self.stretch)

    def spans(self, features: Points, inside: np.ndarray) -> np.ndarray:
        """Which features lie in the frame's affine span, given one vector that does."""
        offsets = (features - inside) / self.scale
        if self.axes.shape[0] == self.axes.shape[1]:
            return np.ones(len(features), bool)
        return np.abs(offsets - offsets @ self.axes @ self.axes.T).max(1) < _OUTSIDE


def units(points: Points, typical: Points) -> np.ndarray:
    """A unit for each feature: its spread among typical points, or else among all."""
    size = np.abs(points).max(0)
    # Quantiles ignore a few far excursions; they see no spread at all in a rare indicator.
    usual = np.maximum(np.ptp(np.quantile(typical, [0.16, 0.84], 0), 0) / 2, typical.std(0) / 3)
    overall = points.std(0)
    varies = overall > _ROUNDING * size
    scale = np.where(usual > np.maximum(_ROUNDING * size, 1e-3 * overall), usual, overall)
    # A constant feature gets a unit large enough to hide its rounding.
    return np.where(varies, scale * math.sqrt(max(varies.sum(), 1)), 100 * size + (size == 0))


@cache
def pairs(dimensions: int, most: int) -> tuple[np.ndarray, ...]:
    """All pairs among as many leading dimensions as give at most `most` pairs."""
    return np.triu_indices(min(dimensions, (math.isqrt(8 * most + 1) - 1) // 2))


def products(points: Points, most: int) -> Points:
    """Squares and cross products of the columns that `pairs` picks."""
    first, second = pairs(points.shape[1], most)
    return points[:, first] * points[:, second]
