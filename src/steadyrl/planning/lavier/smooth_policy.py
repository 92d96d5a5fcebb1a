"""The policy of the default planner's opening: values by regression, not between neighbours."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jax.tree_util import register_dataclass

from ...approximation.quadratic import REACH, Pairs, leading_pairs, products, trust
from ...approximation.scaling import Frame, Points
from ...arrays import namespace
from ...mdp.transitions import Table, row_max
from ...policy import Observer, Policy, View
from ..greedy_policy import GreedyPolicy, best_actions, in_float64, on_device

Stages = int | np.ndarray  # one for all states, or one for each

# Each line bends at these quantiles of its feature's values, the two extreme ones left out. A
# feature that is mostly at a bound, as a queue is at 0, then bends right next to it.
_KNOTS = (0.25, 0.5, 0.75)
# Products are taken among the 20 directions in which the points spread most.
_MOST_PRODUCTS = 210
_SECONDS_PER_COEFFICIENT = 1e-9


class Terms(NamedTuple):
    """The terms of the regression: the constant, a bent line in each feature, and products."""

    frame: Frame
    knots: np.ndarray  # standardised, a column for each feature
    pairs: Pairs
    reach: float

    @classmethod
    def of(cls, features: Points) -> Self:
        frame = Frame.of(features, features)
        knots = np.column_stack([_knots(part) for part in frame.standard(features).T])
        return cls(frame, knots, leading_pairs(frame.axes.shape[1], _MOST_PRODUCTS), REACH)

    @staticmethod
    def most(features: int) -> int:
        """The most terms that so many features can have."""
        return 1 + features * (1 + len(_KNOTS)) + len(leading_pairs(features, _MOST_PRODUCTS)[0])

    def __call__(self, features: Points, *, fading: bool = False) -> Points:
        """If products are `fading`, a sum of the terms is linear far from typical points."""
        xp, standard, points = (
            namespace(features),
            self.frame.standard(features),
            self.frame(features),
        )
        if fading:
            points = points * trust(points, self.reach)[:, None] ** 0.25
        # A term to a row, in single precision, is several times quicker to build.
        standard, points = (part.T.astype(np.float32).copy() for part in (standard, points))
        bends = [abs(standard - knots[:, None]) for knots in self.knots]
        constant = xp.ones((1, len(features)), np.float32)
        return xp.vstack([constant, standard, *bends, products(points.T, self.pairs).T]).T


def _knots(values: np.ndarray) -> np.ndarray:
    inner = values[(values > values.min()) & (values < values.max())]
    return np.quantile(inner if len(inner) else values, _KNOTS, method="nearest").astype(np.float32)


@register_dataclass
@dataclass(frozen=True, eq=False)
class SmoothPolicy(GreedyPolicy):
    """Greedy in advantages that are a regression on its anchors."""

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    terms: Terms
    anchors: int
    whitening: np.ndarray  # from the fading terms to coordinates where anchors lie within 1 of 0
    preferences: np.ndarray  # those terms' coefficients in the advantage of each action
    coefficients: np.ndarray  # of the plain terms in the value of a state
    lowest: float  # of the anchors' values. No other state's is taken to lie beyond them.
    highest: float
    temperature: float  # of the softmax that explores around this policy

    @property
    def cost(self) -> float:
        return _SECONDS_PER_COEFFICIENT * self.preferences.size

    @property
    def traceable(self) -> bool:
        return True

    def for_rollouts(self) -> Policy:
        return on_device(self)

    def advantages(self, view: View, stage: Stages) -> Table:
        """How much better each action is than the others, allowed or not."""
        with in_float64(view) as view:
            return self.terms(inputs(self.observer, view, stage), fading=True) @ self.preferences

    def continuation_value(self, view: View, stage: int = 0) -> np.ndarray:
        with in_float64(view) as view:
            values = self.terms(inputs(self.observer, view, stage)) @ self.coefficients
            return values.clip(self.lowest, self.highest)

    def levelled(self, starts: View, value: float) -> Self:
        """With all values moved alike, so that these first states average `value`.

        The few scenarios of one step err alike at every anchor, which adds up in the level.
        """
        if self.observer.spec.objective.continuing:
            return self
        shift = value - float(self.continuation_value(starts).mean())
        moved = np.append(self.coefficients[0] + shift, self.coefficients[1:])
        lowest, highest = self.lowest + shift, self.highest + shift
        return replace(self, coefficients=moved, lowest=lowest, highest=highest)

    def values(self, view: View, stage: int) -> Table:
        with in_float64(view) as view:
            advantages = self.advantages(view, stage)
            best = row_max(namespace(advantages).where(view.allowed, advantages, -np.inf))
            return advantages + (self.continuation_value(view, stage) - best)[:, None]

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return best_actions(self.advantages(view, self.stage(time)), view.allowed), memory

    def norms(self, view: View, stage: int) -> np.ndarray:
        """The distance from the anchors' centre, since a regression weighs all of them."""
        with in_float64(view) as view:
            terms = self.terms(inputs(self.observer, view, stage), fading=True)
            return namespace(terms).linalg.norm(terms @ self.whitening, axis=1).clip(min=1)


def inputs(observer: Observer, view: View, stage: Stages) -> Points:
    """The features, and under a finite horizon the stage as one more."""
    if not observer.spec.objective.staged:
        return view.features
    xp = namespace(view.features)
    return xp.column_stack([view.features, xp.broadcast_to(stage, len(view.features))])
