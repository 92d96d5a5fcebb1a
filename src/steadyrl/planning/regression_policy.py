"""A policy that is a regression on quadratics and bent lines, as folders of format 1 may hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jax.tree_util import register_dataclass

from ..approximation.quadratic import Pairs, products, trust
from ..approximation.scaling import Frame, Points
from ..arrays import namespace
from ..mdp.transitions import Table, row_max
from ..policy import Observer, Policy, View
from .greedy_policy import GreedyPolicy, in_float64, on_device

_SECONDS_PER_COEFFICIENT = 1e-9


class Terms(NamedTuple):
    """The constant, a bent line in each feature, and products."""

    frame: Frame
    knots: np.ndarray  # standardised, a column for each feature
    pairs: Pairs
    reach: float

    def __call__(self, features: Points, *, fading: bool = False) -> Points:
        """If products are `fading`, a sum of the terms is linear far from typical points."""
        xp, points = namespace(features), self.frame(features)
        if fading:
            points = points * trust(points, self.reach)[:, None] ** 0.25
        standard = self.frame.standard(features).T.astype(np.float32)
        bends = [abs(standard - knots[:, None]) for knots in self.knots]
        constant = xp.ones((1, len(features)), np.float32)
        crossed = products(points.astype(np.float32), self.pairs).T
        return xp.vstack([constant, standard, *bends, crossed]).T


@register_dataclass
@dataclass(frozen=True, eq=False)
class RegressionPolicy(GreedyPolicy):
    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    terms: Terms
    whitening: np.ndarray  # from the fading terms to coordinates where anchors lay within 1 of 0
    preferences: np.ndarray  # those terms' coefficients in the advantage of each action
    coefficients: np.ndarray  # of the plain terms in the value of a state
    lowest: float  # of the anchors' values. No other state's is taken to lie beyond them.
    highest: float

    @property
    def cost(self) -> float:
        return _SECONDS_PER_COEFFICIENT * self.preferences.size

    @property
    def traceable(self) -> bool:
        return True

    def for_rollouts(self) -> Policy:
        return on_device(self)

    def values(self, view: View, stage: int) -> Table:
        with in_float64(view) as view:
            points = self._points(view, stage)
            advantages = self.terms(points, fading=True) @ self.preferences
            best = row_max(namespace(advantages).where(view.allowed, advantages, -np.inf))
            value = (self.terms(points) @ self.coefficients).clip(self.lowest, self.highest)
            return advantages + (value - best)[:, None]

    def norms(self, view: View, stage: int) -> np.ndarray:
        """The distance from the anchors' centre, since a regression weighs all of them."""
        with in_float64(view) as view:
            terms = self.terms(self._points(view, stage), fading=True)
            return namespace(terms).linalg.norm(terms @ self.whitening, axis=1).clip(min=1)

    def _points(self, view: View, stage: int) -> Points:
        """The features, and under a finite horizon the stage as one more."""
        if not self.observer.spec.objective.staged:
            return view.features
        xp = namespace(view.features)
        return xp.column_stack([view.features, xp.broadcast_to(stage, len(view.features))])
