"""Finding the states that matter: where a policy goes, and where it could go."""

from functools import partial
from itertools import chain
from typing import Any

import equinox as eqx
import numpy as np

from ...approximation.rows import distinct
from ...approximation.scaling import Frame
from ...approximation.spread import spread
from ...arrays import namespace
from ...layout import Rows
from ...policy import Policy, View
from ...simulation.environment import Steps
from ...simulation.noise import draw_seeds
from ...simulation.rollout import Rollout
from ...simulation.simulator import Simulator

# The pool grows in this many waves, each of rollouts this long.
_WAVES, _WAVE_STEPS = 6, 20
# It stays within this many times the range of the visited states. Without a limit, anything that
# compounds would be followed until it overflows.
_REACH = 100
# A reward is news if it beats the best known one by this share of the known range.
_CLEARLY = 0.1


class EpsilonGreedy(Policy, eqx.Module):
    """Follows `guide`, but now and then acts at random."""

    guide: Any
    epsilons: tuple[float, ...]  # for each lane in turn
    staged: bool  # otherwise it acts as at the start, since lanes begin anywhere

    def for_rollouts(self) -> Any:
        guide = self.guide.for_rollouts()
        return guide and EpsilonGreedy(guide, self.epsilons, self.staged)

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return self.guide.initial_memory(count)

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        guided, memory = self.guide.choose(
            memory, observations, allowed, time if self.staged else 0, None
        )
        uniform, other = _draw(allowed, rng)
        explores = uniform < np.resize(self.epsilons, len(memory))
        return namespace(guided).where(explores, other, guided), memory

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        return self.choose(memory, view.observations, view.allowed, time, rng)


class StickyRandom(Policy, eqx.Module):
    """Holds each random action for 1 / u steps, with u uniform, up to the `longest`.

    That moves a system with inertia, where fresh random actions would cancel out. Its memory is the
    action and the steps left.
    """

    longest: int = 1

    @property
    def traceable(self) -> bool:
        return True

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, 2), int)

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        return self.decide(View(observations, observations, allowed), memory, time, rng)

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        xp, (held, left), (uniform, other) = namespace(memory), memory.T, _draw(view.allowed, rng)
        renew = (left == 0) | ~view.allowed[np.arange(len(held)), held]
        held = xp.where(renew, other, held)
        left = xp.where(renew, (self.longest + 1) // (1 + self.longest * uniform), left)
        return held, xp.stack([held, left - 1], 1).astype(int)


def _draw(allowed: Any, rng: Any) -> tuple[Any, Any]:
    """For each row, a uniform number and a random allowed action."""
    count, actions = allowed.shape
    uniforms = rng.random((count, 1 + actions))
    return uniforms[:, 0], (allowed * uniforms[:, 1:]).argmax(1)


def visit(
    simulator: Simulator, policy: Policy, origins: Rows, steps: int, rng: np.random.Generator
) -> list[Rows]:
    """The states met at each step of exploring rollouts."""
    endless, visits = not simulator.spec.objective.staged, [origins[:0]] * steps
    start = partial(Rollout, simulator, policy, endless=endless, sample=True)
    while len(origins):
        seed = np.random.SeedSequence(draw_seeds(rng, 1)[0])
        rollout = start(seed, len(origins), "number", "states", origins=origins)
        parts = (zip(part.number, part.states, strict=True) for part in rollout.run(steps))
        for tick, (numbers, states) in enumerate(chain.from_iterable(parts)):
            visits[tick] = np.vstack([visits[tick], states[numbers < rollout.end]])
        origins = origins[rollout.count :]
    return [states for states in visits if len(states)]


def grow_pool(
    simulator: Simulator, visited: Rows, pool: Rows, calls: int, hold: int, rng: np.random.Generator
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
        reached = visit(simulator, StickyRandom(hold), origins, _WAVE_STEPS, rng)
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
