"""Sampled transitions from a design's pairs, summed for backups."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from ...objectives import Average
from ...policy import View
from ...simulation.simulator import Simulator, draw_seeds
from ..rows import distinct
from .design import Pairs


@dataclass(frozen=True, eq=False)
class Sample:
    """Independent steps from each of some pairs. Equal successors are merged."""

    rewards: Float[np.ndarray, " pairs"]  # summed over each pair's steps
    reward_range: tuple[float, float]  # of single steps
    successors: View
    visits: sparse.coo_array  # how often each pair led to each successor, times the discount

    @classmethod
    def draw(
        cls,
        simulator: Simulator,
        pairs: Pairs,
        counts: Int[np.ndarray, " pairs"],
        rng: np.random.Generator,
    ) -> "Sample":
        objective = simulator.contract.objective
        source = np.repeat(np.arange(len(counts)), counts)
        repeated = (np.repeat(part, counts, 0) for part in pairs)
        states, rewards, ended, _ = simulator.step(draw_seeds(rng, len(source)), *repeated)
        if isinstance(objective, Average) and ended.any():
            states[ended] = simulator.reset(draw_seeds(rng, ended.sum()))
            ended = np.zeros_like(ended)
        totals = np.bincount(source, rewards, len(counts))
        source, states = source[~ended], states[~ended]
        places, target = distinct(states)
        weights = np.full(len(source), float(objective.discount))
        visits = sparse.coo_array((weights, (source, target)), (len(counts), len(places)))
        return cls(totals, (rewards.min(), rewards.max()), simulator.view(states[places]), visits)

    def backups(self, future: Float[np.ndarray, " successors"]) -> Float[np.ndarray, " pairs"]:
        """The sum of r + γ V(s') over each pair's steps, given V at the successors."""
        return self.rewards + self.visits @ future
