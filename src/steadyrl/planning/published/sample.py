"""Sampled steps from a design's pairs, summed for backups."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import sparse

from ...approximation.rows import distinct
from ...policy import View
from ...simulation.simulator import Simulator, draw_seeds
from .pairs import Batch, Counts


@dataclass(frozen=True, eq=False)
class Sample:
    """Steps from each of some pairs. Equal successors are merged."""

    counts: Counts
    rewards: Float[np.ndarray, " pairs"]  # summed over each pair's steps
    reward_range: tuple[float, float]  # of single steps
    successors: View
    visits: sparse.coo_array  # how often each pair led to each successor, times the discount

    @classmethod
    def of(
        cls, simulator: Simulator, batches: Iterable[Batch], pairs: int, rng: np.random.Generator
    ) -> "Sample":
        objective = simulator.spec.objective
        columns = zip(*((source, *steps) for source, steps in batches), strict=True)
        source, states, rewards, ended, _ = map(np.concatenate, columns)
        if objective.continuing and ended.any():
            states[ended] = simulator.reset(draw_seeds(rng, ended.sum()))
            ended = np.zeros_like(ended)
        states = states[~ended]
        places, target = distinct(states)
        weights = np.full(len(states), float(objective.discount))
        return cls(
            counts=np.bincount(source, minlength=pairs),
            rewards=np.bincount(source, rewards, pairs),
            reward_range=(rewards.min(), rewards.max()),
            successors=simulator.view(states[places]),
            visits=sparse.coo_array((weights, (source[~ended], target)), (pairs, len(places))),
        )

    def backups(self, future: Float[np.ndarray, " successors"]) -> Float[np.ndarray, " pairs"]:
        """The sum of r + γ V(s') over each pair's steps, given V at the successors."""
        return self.rewards + self.visits @ future
