"""Coordinates in which distances between feature vectors mean something."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jax.tree_util import register_dataclass
from jaxtyping import Float

Points = Float[np.ndarray, "n dimensions"]

# Variation below this, relative to a feature's size or to other directions, is float32 rounding.
_ROUNDING, _THINNEST = 3e-7, 1e-5
# Keeps every direction at least a seventh as long as the longest: a fit may miss what matters.
_LEAST_STRENGTH = 0.02


@register_dataclass
@dataclass(frozen=True, eq=False)
class Scaling:
    """An origin and a unit for each feature."""

    centre: Float[np.ndarray, " features"]
    scale: Float[np.ndarray, " features"]

    @classmethod
    def around(cls, features: Points) -> Self:
        """The mean and the standard deviation."""
        return cls(features.mean(0), np.where(np.ptp(features, axis=0) > 0, features.std(0), 1.0))

    def standard(self, features: Points) -> Points:
        return (features - self.centre) / self.scale


@register_dataclass
@dataclass(frozen=True, eq=False)
class Frame(Scaling):
    """Standardises features, then rotates them onto the directions that some points span.

    Typical points end up at a squared distance of about 2 from each other, whatever the units.
    """

    axes: Float[np.ndarray, "features dimensions"]  # orthonormal
    stretch: Float[np.ndarray, "dimensions dimensions"]  # applied last

    @classmethod
    def of(cls, points: Points, typical: Points) -> Self:
        """The frame that spans `points`, with the centre and units of `typical` ones."""
        centre, scale = np.median(typical, 0), _robust_units(points, typical)
        standard = (points - centre) / scale
        # Far points are drawn in, so that they do not make the other directions look thin.
        pull = 1 / (1 + np.linalg.norm(standard, axis=1))
        standard = (standard - np.average(standard, 0, pull)) * pull[:, None]
        _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
        axes = axes[sizes > _THINNEST * max(sizes[0], 1)].T
        return cls(centre, scale, axes, np.eye(axes.shape[1]))

    def along(self, gradients: Points, points: Points) -> Self:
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
        return self.standard(features) @ (self.axes @ self.stretch)

    def distance_from_span(self, features: Points, inside: np.ndarray) -> np.ndarray:
        """By how much features miss the frame's affine span, given one vector that lies in it."""
        offsets = (features - inside) / self.scale
        if self.axes.shape[0] == self.axes.shape[1]:
            return 0 * offsets.sum(1)
        return abs(offsets - offsets @ self.axes @ self.axes.T).max(1)


def _robust_units(points: Points, typical: Points) -> np.ndarray:
    """A unit for each feature: its spread among typical points, or else among all."""
    size = np.abs(points).max(0)
    # Quantiles ignore a few far excursions; they see no spread at all in a rare indicator.
    usual = np.maximum(np.ptp(np.quantile(typical, [0.16, 0.84], 0), 0) / 2, typical.std(0) / 3)
    overall = points.std(0)
    varies = overall > _ROUNDING * size
    scale = np.where(usual > np.maximum(_ROUNDING * size, 1e-3 * overall), usual, overall)
    # A constant feature gets a unit large enough to hide its rounding.
    return np.where(varies, scale * math.sqrt(max(varies.sum(), 1)), 100 * size + (size == 0))
