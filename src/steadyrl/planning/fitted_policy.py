"""The policy of the default planner's opening: values by regression, not between neighbours."""

from dataclasses import dataclass

import numpy as np

from ..interpolation.terms import Terms
from ..policy import View
from ..simulation.simulator import Simulator
from .branches import Table, row_max
from .greedy_policy import GreedyPolicy

# Queries whose weights, one for each anchor, are held at once.
_BLOCK = 1024
_SECONDS_PER_COEFFICIENT = 1e-9


@dataclass(frozen=True, eq=False)
class FittedPolicy(GreedyPolicy):
    """Greedy in advantages that are a sum of one function of each feature."""

    observer: Simulator  # pyright: ignore[reportIncompatibleVariableOverride]
    terms: Terms
    fit: np.ndarray  # from numbers at the anchors to coefficients of the additive terms
    advantages: np.ndarray  # such coefficients, a column for each action
    worth: np.ndarray  # the coefficients of all terms in the value of a state
    lowest: float  # of the anchors' values. No other state's is taken to lie beyond them.
    highest: float
    temperature: float  # of the softmax that explores around this policy

    @property
    def anchors(self) -> int:
        return self.fit.shape[1]

    @property
    def cost(self) -> float:
        return _SECONDS_PER_COEFFICIENT * self.advantages.size

    def preferences(self, view: View) -> Table:
        """The advantage of each action, and −inf where it is forbidden."""
        return np.where(view.allowed, self.terms.additive(view.features) @ self.advantages, -np.inf)

    def going_on(self, view: View) -> np.ndarray:
        return np.clip(self.terms(view.features) @ self.worth, self.lowest, self.highest)

    def values(self, view: View, stage: int) -> Table:
        preferences = self.preferences(view)
        return preferences + (self.going_on(view) - row_max(preferences))[:, None]

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        self.stage(time)  # refuses a time past the limit
        return self.preferences(view).argmax(1), memory

    def norms(self, view: View, stage: int) -> np.ndarray:
        blocks = np.array_split(view.features, 1 + len(view.features) // _BLOCK)
        return np.concatenate([abs(self.terms.additive(part) @ self.fit).sum(1) for part in blocks])
