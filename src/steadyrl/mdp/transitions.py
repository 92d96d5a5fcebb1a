"""Where every allowed action leads from some states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from ..approximation.rows import RowIndex, distinct
from ..simulation.layout import Rows
from ..simulation.simulator import Seeds, Simulator, Steps, draw_seeds

Table = Float[np.ndarray, "states actions"]

# Numbers held at once while transitions are merged: 64 MB of them.
_CHUNK = 1 << 23
# Pairs in the first chunk, before the number of outcomes is known.
_FIRST_CHUNK = 512


class Scenarios(NamedTuple):
    """Weighted seeds that stand for all of a model's noise."""

    seeds: Seeds
    weights: np.ndarray


class Transitions(NamedTuple):
    """Expected rewards, and the chances of successors that an index numbers."""

    rewards: Table  # 0 for forbidden actions
    chances: sparse.csr_array  # a row for each state and action; terminations are left out
    ends: Table  # the chance of terminating
    sure: Bool[np.ndarray, "states actions"]  # whether the reward is free of noise
    allowed: Bool[np.ndarray, "states actions"]
    truncates: bool

    def backup(self, values: np.ndarray, discount: float, after_ending: float = 0.0) -> Table:
        """Action values, given the value of each successor."""
        future = (self.chances @ values).reshape(self.rewards.shape)
        if after_ending:
            future += after_ending * self.ends
        return self.rewards + discount * future

    def best(self, table: Table) -> np.ndarray:
        return row_max(np.where(self.allowed, table, -np.inf))

    @property
    def stops(self) -> Bool[np.ndarray, " actions"]:
        """The actions that always end the episode, for a reward without noise."""
        stopping = self.sure & (self.ends > 1 - 1e-9)
        return np.all(stopping | ~self.allowed, axis=0) & np.any(self.allowed, axis=0)


def row_max(table: Table) -> np.ndarray:
    """`table.max(1)`, which NumPy does several times more slowly along short rows."""
    best = table[:, 0].copy()
    for column in table.T[1:]:
        np.maximum(best, column, out=best)
    return best


def branch_out(
    simulator: Simulator, states: Rows, scenarios: Scenarios | None, successors: RowIndex
) -> Transitions:
    """Take every allowed action, through `scenarios` or else through the model's `outcomes`.

    Equal successors are merged, and new ones are added to `successors`.
    """
    allowed = simulator.view(states).allowed
    pairs = np.flatnonzero(allowed)
    rewards, ends, sure = np.zeros((3, allowed.size))
    parts, truncates = [], False
    done, size = 0, _FIRST_CHUNK
    while done < len(pairs):
        chunk = pairs[done : done + size]
        origins, actions = np.divmod(chunk, allowed.shape[1])
        steps, chances = _outcomes(simulator, states[origins], actions, scenarios)
        rewards[chunk] = (chances * steps.rewards).sum(1)
        ends[chunk] = (chances * steps.terminated).sum(1)
        sure[chunk] = np.isclose(steps.rewards, rewards[chunk, None], 1e-9, 0).all(
            1, where=chances > 0
        )
        going = ~steps.terminated
        truncates |= bool((steps.truncated & going).any())
        starts = np.append(0, np.cumsum(going.sum(1)))
        numbers = successors.add(steps.states[going])
        part = sparse.csr_array((chances[going], numbers, starts), (len(chunk), len(successors)))
        part.sum_duplicates()
        parts.append(part)
        done, size = done + size, max(_CHUNK // steps.states[0].size, 1)
    merged = _stacked(parts, len(successors))
    starts = merged.indptr[np.append(0, np.cumsum(allowed))]
    chances = sparse.csr_array(
        (merged.data, merged.indices, starts), (allowed.size, len(successors))
    )
    rewards, ends, sure = (part.reshape(allowed.shape) for part in (rewards, ends, sure))
    return Transitions(rewards, chances, ends, sure.astype(bool), allowed, truncates)


def joined(parts: Sequence[Transitions], successors: int) -> Transitions:
    """The branches of several batches of states, one after the other."""
    rewards, chances, ends, sure, allowed, truncates = zip(*parts, strict=True)
    return Transitions(
        np.vstack(rewards),
        _stacked(chances, successors),
        np.vstack(ends),
        np.vstack(sure),
        np.vstack(allowed),
        any(truncates),
    )


class Starts(NamedTuple):
    """The distribution of first states."""

    states: Rows
    chances: np.ndarray
    exact: bool


def find_starts(simulator: Simulator, draws: int, rng: np.random.Generator) -> Starts:
    """From the model's `starts`, or else from draws of `reset`."""
    if simulator.spec.has_starts:
        return Starts(*simulator.starts(), exact=True)
    drawn = simulator.reset(draw_seeds(rng, draws))
    places, inverse = distinct(drawn)
    return Starts(drawn[places], np.bincount(inverse) / draws, exact=len(places) == 1)


def _outcomes(
    simulator: Simulator, states: Rows, actions: np.ndarray, scenarios: Scenarios | None
) -> tuple[Steps, np.ndarray]:
    if scenarios is None:
        return simulator.outcomes(states, actions)
    steps = simulator.branch(scenarios.seeds, states, actions)
    return steps, np.broadcast_to(scenarios.weights, steps.rewards.shape)


def _stacked(parts: Sequence[sparse.csr_array], columns: int) -> sparse.csr_array:
    for part in parts:
        part.resize((len(part.indptr) - 1, columns))
    return sparse.csr_array(sparse.vstack(parts, "csr"))
