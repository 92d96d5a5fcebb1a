"""Finding the states that matter: where a policy goes, and where it could go."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...approximation.rows import distinct
from ...approximation.scaling import Frame
from ...approximation.spread import spread
from ...policy import Policy, View
from ...simulation.environment import Which
from ...simulation.layout import Rows
from ...simulation.rollouts import random_actions, roll
from ...simulation.simulator import SimulatedLanes, Simulator, Steps, draw_seeds

# The share of its steps on which a lane acts at random: each of these in turn.
_STRAYING = (0.0, 0.02, 0.05, 0.2)
# Without a guide, an action is held for 1 / u steps, with u uniform, up to this many. Holding one
# moves a system with inertia, where fresh random actions would cancel out.
_LONGEST_HOLD = 20
# The pool grows in this many waves, each of rollouts this long.
_WAVES, _WAVE_STEPS = 6, 20
# It stays within this many times the range of the visited states. Without a limit, anything that
# compounds would be followed until it overflows.
_REACH = 100
# A reward is news if it beats the best known one by this share of the known range.
_CLEARLY = 0.1


@dataclass(frozen=True)
class EpsilonGreedy(Policy):
    """Follows `guide`, but now and then acts at random."""

    guide: Policy

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        assert rng is not None
        guided = self.guide.decide(view, memory, time, None)[0]
        strays = rng.random(len(memory)) < np.resize(_STRAYING, len(memory))
        return np.where(strays, random_actions(view.allowed, rng), guided), memory


@dataclass(frozen=True)
class Wandering(Policy):
    """Holds random actions for up to `longest` steps. Its memory is the action and steps left."""

    longest: int = 1

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, 2), int)

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        assert rng is not None
        held, left = memory.T
        renew = (left == 0) | ~view.allowed[np.arange(len(held)), held]
        held = np.where(renew, random_actions(view.allowed, rng), held)
        left = np.where(renew, 1 // rng.uniform(1 / (self.longest + 1), 1, len(held)), left)
        return held, np.column_stack([held, left - 1]).astype(int)


class _Recorded(SimulatedLanes):
    """Lanes that keep every state in which they were asked for an action."""

    def __init__(self, simulator: Simulator, states: Rows, rng: np.random.Generator) -> None:
        super().__init__(simulator, states, rng)
        self.visits: list[Rows] = []

    def view(self, which: Which) -> View:
        self.visits.append(self.states[which])
        return super().view(which)


def visit(
    simulator: Simulator, policy: Policy, origins: Rows, steps: int, rng: np.random.Generator
) -> list[Rows]:
    """The states met at each step of exploring rollouts."""
    lanes = _Recorded(simulator, origins, rng)
    restart = not simulator.spec.objective.staged
    for _ in islice(roll(lanes, policy, rng, restart=restart), steps):
        pass
    return lanes.visits


def grow_pool(
    simulator: Simulator, visited: Rows, pool: Rows, calls: int, rng: np.random.Generator
) -> Rows:
    """Spread-out states from wherever random actions lead, starting again from the newest.

    This finds rewards that no rollout from the first states would stumble on.
    """
    lanes = max(calls // (_WAVES * _WAVE_STEPS), 1)
    usual = simulator.view(visited).features
    centre, reach = usual.mean(0), _REACH * np.ptp(usual, 0)

    def within_reach(states: Rows) -> Rows:
        offsets = abs(simulator.view(states).features - centre)
        return states[((offsets <= reach) | (reach == 0)).all(1)]

    pool = np.vstack([visited, within_reach(pool)])
    if simulator.spec.has_sampler:
        pool = np.vstack([pool, simulator.sample(draw_seeds(rng, 4 * lanes))])
    pool = origins = _novel(simulator, pool, pool[:0], 4 * lanes, rng)
    for _ in range(_WAVES):
        origins = origins[rng.integers(len(origins), size=lanes)]
        reached = visit(simulator, Wandering(_LONGEST_HOLD), origins, _WAVE_STEPS, rng)
        found = _novel(simulator, within_reach(np.vstack(reached[3::4])), pool, lanes // 2 + 1, rng)
        pool = np.vstack([pool, found])
        origins = found if len(found) else pool
    return pool


def holds_news(simulator: Simulator, pool: Rows, visited: Rows, rng: np.random.Generator) -> bool:
    """Whether the pool offers an ending, or a better reward, that the visited states do not.

    Anchors far from the policy are worth having only then. Elsewhere they stretch the others thin.
    """
    seeds = draw_seeds(rng, 2)

    def try_actions(states: Rows) -> Steps:
        rows, actions = np.nonzero(simulator.view(states).allowed)
        return simulator.branch(seeds, states[rows], actions)

    far, near = try_actions(pool), try_actions(visited)
    known = near.rewards.mean(1)
    better = far.rewards.mean(1).max() > known.max() + _CLEARLY * np.ptp(known)
    return bool(better or (far.terminated.any() and not near.terminated.any()))


def _novel(
    simulator: Simulator, states: Rows, known: Rows, count: int, rng: np.random.Generator
) -> Rows:
    """Up to `count` of the states, far from each other and from the known ones."""
    states = states[distinct(states)[0]]
    features = simulator.view(np.vstack([states, known])).features
    points = Frame.of(features, features)(features)
    return states[spread(points[: len(states)], points[len(states) :], count, rng)]
