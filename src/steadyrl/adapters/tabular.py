"""A finite MDP given by a table of its outcomes."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ..errors import SteadyError
from ..model import NumpyModel, Step


@dataclass(frozen=True, eq=False)
class OutcomeTable:
    """Every possible outcome, sorted by `pairs`, which is action × number of states + state."""

    pairs: Int[np.ndarray, " outcomes"]
    probabilities: Float[np.ndarray, " outcomes"]
    successors: Int[np.ndarray, " outcomes"]
    rewards: Float[np.ndarray, " outcomes"]
    terminated: Bool[np.ndarray, " outcomes"]

    @cached_property
    def offsets(self) -> Int[np.ndarray, " pairs+1"]:
        """The outcomes of pair i lie from `offsets[i]` up to `offsets[i + 1]`."""
        return np.searchsorted(self.pairs, np.arange(self.pairs[-1] + 2))

    @cached_property
    def cumulative(self) -> Float[np.ndarray, " outcomes"]:
        """The running sum of probabilities. It rises by 1 over each pair."""
        return np.cumsum(self.probabilities)

    def draw(self, pair: int, uniform: float) -> int:
        """The index of one of a pair's outcomes, by inverting its distribution."""
        return bisect(
            self.cumulative, pair + uniform, self.offsets[pair], self.offsets[pair + 1] - 1
        )

    def steps(self, which: int | slice) -> Step:
        return Step(self.successors[which], self.rewards[which], self.terminated[which])


class TabularModel(NumpyModel):
    """States and actions are indices, and features are one-hot. Subclasses give the objective."""

    def __init__(
        self, table: OutcomeTable, start: Float[np.ndarray, " states"], action_values: Sequence[Any]
    ) -> None:
        self.table, self.start = table, start
        self.num_states, self.num_actions = len(start), len(action_values)
        self.action_values = action_values
        self._start_cumulative = np.cumsum(start)

    def reset(self, rng: np.random.Generator) -> int:
        cumulative = self._start_cumulative
        return bisect(cumulative, rng.random() * cumulative[-1])

    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.num_states), self.start

    def step(self, rng: np.random.Generator, state: int, action: int) -> Step:
        pair = action * self.num_states + state
        return self.table.steps(self.table.draw(pair, rng.random()))

    def outcomes(self, state: int, action: int) -> tuple[Step, np.ndarray]:
        pair = action * self.num_states + state
        which = slice(self.table.offsets[pair], self.table.offsets[pair + 1])
        return self.table.steps(which), self.table.probabilities[which]

    def features(self, observation: int) -> np.ndarray:
        if observation not in range(self.num_states):
            raise SteadyError(
                f"There is no state {observation}: states are 0 to {self.num_states - 1}."
            )
        return np.arange(self.num_states) == observation
