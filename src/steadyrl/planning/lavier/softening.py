"""The softmax around a policy: how it acts, and how far one step may move it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, rel_entr, softmax

from ...mdp.transitions import Table
from ...policy import Policy, View
from .smooth_policy import SmoothPolicy, Stages

# A step size is sought within this factor of its natural scale, in so many halvings.
_RANGE, _HALVINGS = 1e6, 10


@dataclass(frozen=True)
class SoftmaxPolicy(Policy):
    """Draws each action with a chance that grows with its advantage."""

    greedy: SmoothPolicy

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        assert rng is not None
        logits = self.logits(view, self.greedy.stage(time)) + rng.gumbel(size=view.allowed.shape)
        return np.where(view.allowed, logits, -np.inf).argmax(1), memory

    def logits(self, view: View, stage: Stages) -> Table:
        return self.greedy.advantages(view, stage) / self.greedy.temperature


class Pace(NamedTuple):
    stride: float  # the mean Kullback–Leibler divergence between two steps' softened policies
    spread: float  # the entropy that they keep, as a share of one nat or of half the most possible


class Choices(NamedTuple):
    """Softmax policies at some weighted states."""

    allowed: np.ndarray
    weights: np.ndarray

    def chances(self, logits: Table) -> Table:
        return softmax(np.where(self.allowed, logits, -np.inf), 1)

    def entropy(self, logits: Table) -> float:
        return float(np.average(entr(self.chances(logits)).sum(1), weights=self.weights))

    def step(self, logits: Table, gains: Table, pace: Pace) -> tuple[float, float]:
        """How far to move along `gains`, and the share of the new logits that may be kept."""
        before = self.chances(logits) + 1e-300

        def divergence(step: float) -> float:
            after = self.chances(logits + step * gains)
            return float(np.average(rel_entr(after, before).sum(1), weights=self.weights))

        scale = 1 / (abs(gains[self.allowed]).mean() or 1)
        step = _largest(
            lambda step: divergence(step) <= pace.stride, scale / _RANGE, scale * _RANGE
        )
        least, moved = pace.spread * min(1, self.entropy(0 * logits) / 2), logits + step * gains
        return step, _largest(lambda kept: self.entropy(kept * moved) >= least, 1 / _RANGE, 1)


def _largest(holds: Callable[[float], bool], low: float, high: float) -> float:
    """About the largest number in a positive range for which something holds, by bisection."""
    for _ in range(_HALVINGS):
        middle = float(np.sqrt(low * high))
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high
