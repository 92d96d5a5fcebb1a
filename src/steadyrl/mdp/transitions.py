"""Weighted transitions, whether sampled or listed, and the Bellman backup over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from ..approximation.rows import RowIndex
from ..layout import Rows
from ..simulation.environment import Steps
from ..simulation.noise import Seeds
from ..simulation.simulator import Simulator

Table = Float[np.ndarray, "states actions"]
ByPair = Float[np.ndarray, "*pairs"]

# Numbers held at once while transitions are merged: 64 MB of them.
_CHUNK = 1 << 23
# Pairs in the first chunk, before the number of outcomes is known.
_FIRST_CHUNK = 512
# The relative error of a sum of probabilities, or of a reward that is computed in two ways.
_ROUNDING = 1e-9


class Scenarios(NamedTuple):
    """Weighted seeds that stand for all of a model's noise."""

    seeds: Seeds
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Transitions:
    """What follows some state-action pairs: a list of them, or a table of states by actions.

    Successors are known by their numbers in a `RowIndex`. A pair without steps holds zeros.
    `discount` is for a step of duration 1, and the probabilities allow for any other.
    """

    counts: Int[np.ndarray, "*pairs"]  # the steps behind each pair; none for a forbidden action
    rewards: ByPair  # expected
    lowest: ByPair  # the least and the greatest reward of any step
    highest: ByPair
    durations: ByPair  # expected, as the metrics are
    metrics: Float[np.ndarray, "*pairs metrics"]
    ends: ByPair  # the probability of terminating
    probabilities: sparse.csr_array  # from pairs to successors, with terminations left out
    truncates: bool
    discount: float
    restart: Float[np.ndarray, " successors"] | None = None  # where a termination leads, if on

    @classmethod
    def of(
        cls,
        counts: Int[np.ndarray, " pairs"],
        steps: Steps,
        weights: Float[np.ndarray, " steps"],
        successors: RowIndex,
        discount: float,
    ) -> "Transitions":
        """From `counts` steps of each pair in turn, whose weights sum to 1 within the pair.

        Equal successors are merged, and new ones are added to `successors`.
        """
        firsts = (np.cumsum(counts) - counts)[counts > 0]

        def by_pair(combine: np.ufunc, parts: np.ndarray, dtype: type = float) -> np.ndarray:
            combined = np.zeros((len(counts), *parts.shape[1:]), dtype)
            combined[counts > 0] = combine.reduceat(parts, firsts, dtype=dtype)
            return combined

        going, possible = ~steps.terminated, np.where(weights > 0, steps.rewards, np.nan)
        columns = successors.add(steps.states[going])
        bounds = np.append(0, np.cumsum(by_pair(np.add, going, int)))
        shape = len(counts), len(successors)
        onward = weights * (discount or 1) ** (steps.durations - 1) if discount < 1 else weights
        probabilities = sparse.csr_array((onward[going], columns, bounds), shape)
        probabilities.sum_duplicates()
        return cls(
            counts=counts,
            rewards=by_pair(np.add, weights * steps.rewards),
            lowest=by_pair(np.fmin, possible),
            highest=by_pair(np.fmax, possible),
            durations=by_pair(np.add, weights * steps.durations),
            metrics=by_pair(np.add, weights[:, None] * steps.metrics),
            ends=by_pair(np.add, weights * steps.terminated),
            probabilities=probabilities,
            truncates=bool((steps.truncated & going).any()),
            discount=discount,
        )

    @classmethod
    def joined(cls, parts: Sequence["Transitions"], actions: int, successors: int) -> "Transitions":
        """The pairs of several parts as one table. Successors past this number are dropped."""
        for part in parts:
            part.probabilities.resize((part.counts.size, successors))
        tables, states = {}, sum(part.counts.size for part in parts) // actions
        for name in ("counts", "rewards", "lowest", "highest", "durations", "metrics", "ends"):
            pairs = np.concatenate([getattr(part, name) for part in parts])
            each = pairs.shape[parts[0].counts.ndim :]
            tables[name] = pairs.reshape(states, actions, *each)
        return cls(
            **tables,
            probabilities=sparse.csr_array(sparse.vstack([p.probabilities for p in parts], "csr")),
            truncates=any(part.truncates for part in parts),
            discount=parts[0].discount,
        )

    def priced(self, prices: Float[np.ndarray, " metrics"] | None) -> "Transitions":
        """With the metrics charged for at these prices."""
        if prices is None:
            return self
        charges = self.metrics @ prices
        # A charge is only known in the mean, so a reward that bears one is not certain.
        return replace(self, rewards=self.rewards - charges, lowest=self.lowest - abs(charges))

    @cached_property
    def timed(self) -> bool:
        return not np.allclose(self.durations[self.allowed], 1, _ROUNDING)

    @property
    def endless(self) -> bool:
        """Whether adding c to all values adds discount × c to all their backups."""
        goes_on = (self.restart is not None and self.restart.any()) or not self.ends.any()
        return bool(goes_on and not (self.timed and self.discount < 1))

    def backup(self, values: Float[np.ndarray, " successors"]) -> ByPair:
        """The Bellman backup E[r + γ V(s')], given V from a table or any approximator."""
        future = (self.probabilities @ values).reshape(self.rewards.shape)
        if self.restart is not None and (restarted := self.restart @ values):
            future += restarted * self.ends
        return self.rewards + self.discount * future

    @cached_property
    def allowed(self) -> Bool[np.ndarray, "*pairs"]:
        return self.counts > 0

    def best(self, table: Table) -> Float[np.ndarray, " states"]:
        return row_max(np.where(self.allowed, table, -np.inf))

    def greedy(self, table: Table) -> Int[np.ndarray, " states"]:
        return np.where(self.allowed, table, -np.inf).argmax(1)

    @property
    def stops(self) -> Bool[np.ndarray, " actions"]:
        """The actions that always end the episode, for a reward without noise."""
        stopping = np.isclose(self.lowest, self.highest, _ROUNDING, 0) & (self.ends > 1 - _ROUNDING)
        return np.all(stopping | ~self.allowed, axis=0) & np.any(self.allowed, axis=0)


def row_max(table: Table) -> np.ndarray:
    """`table.max(1)`, which NumPy does several times more slowly along short rows."""
    if not isinstance(table, np.ndarray):
        return table.max(1)
    best = table[:, 0].copy()
    for column in table.T[1:]:
        np.maximum(best, column, out=best)
    return best


def expand(
    simulator: Simulator,
    states: Rows,
    scenarios: Scenarios | None,
    successors: RowIndex,
    *,
    end_at_truncation: bool = False,
) -> Transitions:
    """Take every allowed action, through `scenarios` or else through the model's `outcomes`."""
    allowed, discount = simulator.view(states).allowed, simulator.spec.objective.discount
    # Chunks hold equally many allowed pairs, and the forbidden ones that come between them.
    bounds = np.append(0, np.append(np.flatnonzero(allowed)[1:], allowed.size))
    parts, done, size = [], 0, _FIRST_CHUNK
    while done < len(bounds) - 1:
        first, last = bounds[done : done + size + 1][[0, -1]]
        chunk = allowed.ravel()[first:last]
        origins, actions = np.divmod(first + np.flatnonzero(chunk), allowed.shape[1])
        if scenarios is None:
            steps, weights = simulator.outcomes(states[origins], actions)
        else:
            steps = simulator.branch(scenarios.seeds, states[origins], actions)
            weights = np.broadcast_to(scenarios.weights, steps.rewards.shape)
        if end_at_truncation:
            steps = steps._replace(terminated=steps.terminated | steps.truncated)
        flat = Steps(*(part.reshape(weights.size, *part.shape[2:]) for part in steps))
        counts = chunk * weights.shape[1]
        parts.append(Transitions.of(counts, flat, weights.ravel(), successors, discount))
        done, size = done + size, max(_CHUNK // steps.states[0].size, 1)
    return Transitions.joined(parts, allowed.shape[1], len(successors))
