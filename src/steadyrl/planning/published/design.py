"""Sampling designs: the state-action pairs at which a planner queries the simulator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ...approximation.rows import distinct
from ...errors import SteadyError
from ...simulation.layout import Rows
from ...simulation.simulator import Simulator, draw_seeds
from ..job import Job
from .allowance import affordable, spare_seconds
from .basis import ActionFeatures, Basis, Quadratics
from .pairs import Pairs, step_from

# A user's design: from the stage to a batch of states and one action for each.
Design = Callable[[int], tuple[Any, Any]]

# Without a horizon, states are pooled from random rollouts of this length: enough to leave the
# start behind, and short enough that a random policy's queues and stocks stay moderate.
_ROLLOUT_LENGTH = 50
# Features are standardised on the states of this many evenly spaced stages.
_STAGES_FOR_SCALE = 8


class Points(NamedTuple):
    """Some pairs as a basis sees them."""

    vectors: Float[np.ndarray, "n d"]
    group: Int[np.ndarray, " n"]
    groups: int

    def by_group(self) -> list[Int[np.ndarray, " _"]]:
        """The indices of the points in each group."""
        return [np.flatnonzero(self.group == group) for group in range(self.groups)]


@dataclass(frozen=True)
class Stages:
    """The pairs of each stage, and their basis. Only `FiniteHorizon` has more than one stage."""

    job: Job
    basis: Basis
    pairs: Callable[[int], Pairs]
    count: int

    @classmethod
    def of(cls, job: Job, design: Design | None, size: int) -> "Stages":
        """The user's design, or else about `size` pairs a stage from random rollouts."""
        simulator = job.simulator
        objective = simulator.spec.objective
        count = objective.stages
        pairs = _explored(job, count, size) if design is None else partial(_given, job, design)
        if ActionFeatures.offered_by(simulator):
            return cls(job, ActionFeatures(), pairs, count)
        spread = np.unique(np.linspace(0, count - 1, _STAGES_FOR_SCALE).astype(int))
        states = np.concatenate([pairs(int(stage)).states for stage in spread])
        return cls(job, Quadratics.around(simulator.view(states).features), pairs, count)

    def points(self, pairs: Pairs, stage: int) -> Points:
        simulator = self.job.simulator
        places, index = distinct(pairs.states)
        vectors = self.basis.vectors(simulator, simulator.view(pairs.states[places]), stage)
        groups = simulator.spec.num_actions // vectors.shape[1]
        member, group = np.divmod(pairs.actions, groups)
        return Points(vectors[index, member], group, groups)


def require_design(name: str, design: object) -> None:
    if not (design is None or callable(design)):
        raise SteadyError(f"{name} must be a function from the stage to (states, actions).")


def _given(job: Job, design: Design, stage: int) -> Pairs:
    simulator, found = job.simulator, design(stage)
    if not (isinstance(found, tuple) and len(found) == 2):
        raise SteadyError("A design must return (states, actions): two batches of one length.")
    states, actions = simulator.layout.read(found[0]), np.asarray(found[1])
    known = actions.dtype.kind in "iu" and actions.shape == (len(states),) and len(states) > 0
    if not known or actions.min() < 0 or actions.max() >= simulator.spec.num_actions:
        raise SteadyError(
            f"At stage {stage}, the design must give at least one state, and for each an action "
            f"from 0 to {simulator.spec.num_actions - 1}."
        )
    allowed = simulator.view(states).allowed[np.arange(len(states)), actions]
    if not allowed.all():
        pair = np.argmin(allowed)
        step = simulator.name_step(states[pair], actions[pair])
        raise SteadyError(f"{step} is forbidden. Take it out of the design for stage {stage}.")
    return Pairs(states, actions)


def _explored(job: Job, stages: int, size: int) -> Callable[[int], Pairs]:
    """Every allowed action at states that random actions reach. This takes up to half the calls."""
    simulator, rng = job.simulator, job.rng(0)
    actions = simulator.spec.num_actions
    size = affordable(job, size, 2 * stages, least=actions)
    width = max(size // actions, 1)
    if stages > 1:
        # Twice as many steps as states refill a stage where half of the actions end the episode.
        visited = list(_walk(job, stages, min(2 * width, size), width, rng))
    else:
        length = min(simulator.spec.objective.limit or size, size, _ROLLOUT_LENGTH)
        pool = np.concatenate(list(_walk(job, length, size // length, width, rng)))
        visited = [_choose(pool, width, rng)]
    if simulator.spec.has_sampler:
        drawn = simulator.sample(draw_seeds(rng, width))
        visited = [_choose(np.concatenate([states, drawn]), width, rng) for states in visited]
    return lambda stage: _all_actions(simulator, visited[stage])


def _walk(
    job: Job, length: int, steps: int, width: int, rng: np.random.Generator
) -> Iterator[Rows]:
    """Up to `width` distinct states for each stage, by `steps` random steps from the one before.

    A stage that no episode reaches repeats the one before.
    """
    simulator, stop = job.simulator, job.seconds + spare_seconds(job) / 2
    states = _choose(simulator.reset(draw_seeds(rng, min(steps, width))), width, rng)
    yield states
    for left in reversed(range(1, length)):
        seconds = (stop - job.seconds) / left
        batches = step_from(job, _all_actions(simulator, states), steps, rng, seconds)
        reached = np.concatenate([after.states[~after.terminated] for _, after in batches])
        states = _choose(reached, width, rng) if len(reached) else states
        yield states


def _choose(states: Rows, count: int, rng: np.random.Generator) -> Rows:
    return states[rng.permutation(distinct(states)[0])[:count]]


def _all_actions(simulator: Simulator, states: Rows) -> Pairs:
    rows, actions = np.nonzero(simulator.view(states).allowed)
    return Pairs(states[rows], actions)
