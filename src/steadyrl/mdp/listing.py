"""Listing all the states that a model can reach."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..approximation.rows import RowIndex, distinct
from ..layout import Rows
from ..simulation.noise import draw_seeds
from ..simulation.simulator import Simulator
from .transitions import Scenarios, Transitions, expand

# States that are expanded between two checks of the limits.
_BATCH = 8192


class Starts(NamedTuple):
    """The distribution of first states."""

    states: Rows
    probabilities: Float[np.ndarray, " states"]
    draws: int = 0  # of `reset` behind them; 0 if the model lists them


class TabularMdp(NamedTuple):
    """A finite MDP. States beyond the objective's step limit are left out."""

    states: Rows
    transitions: Transitions
    start: Float[np.ndarray, " states"]  # the probability of starting in each
    draws: int  # as in `Starts`

    def priced(self, prices: np.ndarray | None) -> "TabularMdp":
        return self._replace(transitions=self.transitions.priced(prices))


def given_listing(simulator: Any) -> TabularMdp | None:
    """That of a model which was given as arrays."""
    return simulator.listed() if hasattr(simulator, "listed") else None


def find_starts(simulator: Simulator, draws: int, rng: np.random.Generator) -> Starts:
    """From the model's `starts`, or else from draws of `reset`."""
    if simulator.spec.has_starts:
        return Starts(*simulator.starts())
    drawn = simulator.reset(draw_seeds(rng, draws))
    places, inverse = distinct(drawn)
    return Starts(drawn[places], np.bincount(inverse) / draws, draws)


def list_states(
    simulator: Simulator,
    starts: Starts,
    others: Rows,
    scenarios: Scenarios | None,
    fits: Callable[[int, int], bool],
    *,
    end_at_truncation: bool = False,
) -> TabularMdp | None:
    """Search breadth first from the first states and some `others`, until no successor is new.

    Gives up as soon as `fits(states found, steps from the start)` is false.
    """
    index, objective = RowIndex(simulator.layout.width), simulator.spec.objective
    first = index.add(starts.states)
    index.add(others)
    parts, done, depth = [], 0, 0
    while done < len(index) and depth != objective.limit:
        for batch in np.array_split(index.rows[done:], 1 + (len(index) - done) // _BATCH):
            if not fits(len(index), depth):
                return None
            parts.append(
                expand(simulator, batch, scenarios, index, end_at_truncation=end_at_truncation)
            )
            done += len(batch)
        depth += 1
    transitions = Transitions.joined(parts, simulator.spec.num_actions, done)
    start = np.bincount(first, starts.probabilities, done)
    restart = start if objective.continuing else None
    return TabularMdp(index.rows[:done], replace(transitions, restart=restart), start, starts.draws)


def count_outcomes(simulator: Simulator, states: Rows) -> int:
    """How many outcomes the model lists for an action, padding included."""
    first = states[:1]
    return simulator.outcomes(first, simulator.view(first).allowed.argmax(1))[1].size
