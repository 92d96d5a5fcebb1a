"""Sampling for the published planners: at which pairs, how often, and the transitions found."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ...approximation.rows import RowIndex, distinct
from ...approximation.scaling import Scaling
from ...errors import SteadyError
from ...jobs.job import Job
from ...layout import Rows
from ...mdp.transitions import Transitions
from ...policy import View
from ...simulation.environment import Steps
from ...simulation.noise import draw_seeds
from ...simulation.simulator import Simulator
from ...spec import provides
from .policy import ActionFeatures, Basis, Quadratics

# A user's design: from the stage to a batch of states and one action for each.
Design = Callable[[int], tuple[Any, Any]]
# The pair that each step started from, and the steps.
Batch = tuple[Int[np.ndarray, " n"], Steps]

# This share of a budget is kept for measuring the policy.
_RESERVE = 0.5
# Without a horizon, states are pooled from random rollouts of this length: enough to leave the
# start behind, and short enough that a random policy's queues and stocks stay moderate.
_ROLLOUT_LENGTH = 50
# Features are standardised on the states of this many evenly spaced stages.
_STAGES_FOR_SCALE = 8
# Past this many features, products of pairs (153 terms here) would swamp the default samples.
_MOST_CROSSED_FEATURES = 16
# The largest batch bounds memory. Under a time budget, batches start small and double, so that a
# slow simulator is stopped soon and a quick one pays little for being watched.
_LARGEST_BATCH, _FIRST_TIMED_BATCH = 2**17, 64
# Multiples of the golden ratio fill the unit interval evenly, whatever the order of the pairs.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Pairs(NamedTuple):
    states: Rows
    actions: Int[np.ndarray, " pairs"]

    def take(self, which: Any) -> "Pairs":
        return Pairs(self.states[which], self.actions[which])


class Points(NamedTuple):
    """Some pairs as a basis sees them."""

    vectors: Float[np.ndarray, "n d"]
    group: Int[np.ndarray, " n"]
    groups: int

    def by_group(self) -> list[Int[np.ndarray, " _"]]:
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
        simulator, count = job.simulator, job.simulator.spec.objective.stages
        pairs = partial(_given, simulator, design) if design else _explored(job, count, size)
        if provides(getattr(simulator, "model", None), "action_features"):
            return cls(job, ActionFeatures(), pairs, count)
        spread = np.unique(np.linspace(0, count - 1, _STAGES_FOR_SCALE).astype(int))
        features = simulator.view(np.vstack([pairs(int(t)).states for t in spread])).features
        crossed = features.shape[1] <= _MOST_CROSSED_FEATURES
        return cls(job, Quadratics(Scaling.around(features), crossed), pairs, count)

    def points(self, pairs: Pairs, stage: int) -> Points:
        simulator = self.job.simulator
        places, index = distinct(pairs.states)
        vectors = self.basis(simulator.observer, simulator.view(pairs.states[places]), stage)
        groups = simulator.spec.num_actions // vectors.shape[1]
        member, group = np.divmod(pairs.actions, groups)
        return Points(vectors[index, member], group, groups)


def spare_seconds(job: Job) -> float:
    return job.seconds_left - _RESERVE * (job.budget.seconds or 0)


def spare_calls(job: Job) -> float:
    return job.calls_left - _RESERVE * (job.budget.calls or 0)


def affordable(job: Job, wanted: int, batches: int, least: int) -> int:
    """The size of each of `batches` equal batches of calls: `wanted`, or what the budget allows."""
    size = min(wanted, spare_calls(job) / batches)
    if size < min(least, wanted):
        needed = math.ceil((job.simulator.calls + least * batches) / (1 - _RESERVE))
        raise SteadyError(
            f"A budget of {job.budget.calls:,} calls is too small for this method on "
            f"{job.simulator.spec.name}. Allow at least {needed:,}."
        )
    return int(size)


def step_from(
    job: Job, pairs: Pairs, total: int, rng: np.random.Generator, seconds: float
) -> Iterator[Batch]:
    """`total` independent steps, split evenly over the pairs, or as many as `seconds` allow.

    What does not divide evenly goes to random pairs. Each batch is spread over all of them.
    """
    count, stop = len(pairs.actions), job.seconds + seconds
    wanted = total // count + (rng.permutation(count) < total % count)
    phases = np.arange(count) * _GOLDEN_RATIO % 1
    size = _FIRST_TIMED_BATCH if job.budget.seconds else _LARGEST_BATCH
    planned, taken = 0, np.zeros_like(wanted)
    while planned < total and (job.seconds < stop or not taken.any()):
        planned, size = min(planned + size, total), min(2 * size, _LARGEST_BATCH)
        counts = np.minimum(wanted * (planned / total) + phases, wanted).astype(int) - taken
        if counts.any():
            taken += counts
            source = np.repeat(np.arange(count), counts)
            yield source, job.simulator.step(draw_seeds(rng, len(source)), *pairs.take(source))


def pooled(
    simulator: Simulator, batches: Iterable[Batch], rng: np.random.Generator
) -> tuple[Int[np.ndarray, " tried"], Transitions, View]:
    """The pairs that some batches tried, their transitions, and the successors."""
    objective, successors = simulator.spec.objective, RowIndex(simulator.layout.width)
    source, *columns = map(np.concatenate, zip(*((s, *steps) for s, steps in batches), strict=True))
    order = np.argsort(source, kind="stable")
    steps = Steps(*(column[order] for column in columns))
    if objective.continuing and (ended := steps.terminated).any():
        steps.states[ended] = simulator.reset(draw_seeds(rng, ended.sum()))
        ended[:] = False
    tried, counts = np.unique(source, return_counts=True)
    weights = np.repeat(1 / counts, counts)
    transitions = Transitions.of(counts, steps, weights, successors, objective.discount)
    return tried, transitions, simulator.view(successors.rows)


def require_design(name: str, design: object) -> None:
    if not (design is None or callable(design)):
        raise SteadyError(f"{name} must be a function from the stage to (states, actions).")


def _given(simulator: Simulator, design: Design, stage: int) -> Pairs:
    found = design(stage)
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
