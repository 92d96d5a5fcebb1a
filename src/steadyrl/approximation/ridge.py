"""Weighted ridge regression on terms, of which the first is the constant and has no ridge."""

from typing import NamedTuple

import numpy as np

from .scaling import Points

# Ridges are shares of the mean square of a term. The least only steadies terms that repeat others.
_LEAST = 1e-4
_CHOICES = _LEAST * 4.0 ** np.arange(9)


class Ridge(NamedTuple):
    """The terms at some points, centred and decomposed once for any targets and any ridge."""

    weights: np.ndarray  # they sum to 1
    centre: np.ndarray
    axes: np.ndarray
    strengths: np.ndarray  # the variance along each axis
    scores: Points  # the points along the axes
    unit: float

    @classmethod
    def of(cls, terms: Points, weights: np.ndarray) -> "Ridge":
        weights = weights / weights.sum()
        centre = weights @ terms[:, 1:]
        centred = terms[:, 1:] - centre
        strengths, axes = np.linalg.eigh((centred.T * weights) @ centred)
        unit = (1 + strengths.sum() + centre @ centre) / terms.shape[1]
        return cls(weights, centre, axes, strengths.clip(0), centred @ axes, unit)

    def fit(self, targets: np.ndarray, ridge: float = _LEAST) -> np.ndarray:
        """The coefficients for each column of targets."""
        along = (self.scores.T * self.weights) @ targets
        slopes = (self.axes / (self.strengths + ridge * self.unit)) @ along
        return np.concatenate([[self.weights @ targets - self.centre @ slopes], slopes])

    def validated(self, targets: np.ndarray) -> np.ndarray:
        """`fit` for one column, at the ridge that best predicts each point from all the others."""
        shrunk = 1 / (self.strengths[:, None] + _CHOICES * self.unit)
        centred = targets - self.weights @ targets
        predicted = self.scores @ (shrunk * ((self.weights * centred) @ self.scores)[:, None])
        leverages = self.weights[:, None] * (1 + self.scores**2 @ shrunk)
        errors = (centred[:, None] - predicted) / np.maximum(1 - leverages, 1e-9)
        return self.fit(targets, _CHOICES[np.argmin(self.weights @ errors**2)])

    def whitening(self) -> np.ndarray:
        """From terms to coordinates in which these points have about unit variance."""
        scaled = self.axes / np.sqrt(self.strengths + _LEAST * self.unit)
        return np.vstack([-self.centre @ scaled, scaled])
