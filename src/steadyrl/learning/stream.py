"""A run's stream of experience, a tick at a time, in NumPy or in JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arrays import if_any, namespace
from ..networks.experience import Block, Collector, Lanes, Tick
from ..simulation.environment import are_durations
from ..simulation.noise import KeyedRng, episode_seeds
from ..simulation.rollout import NO_LIMIT, Schedule
from .learner import Behaviour

PROBLEMS = (
    "a reward is NaN or infinite",
    "an observation's features are NaN or infinite",
    "an observation allows no action; allow one, or end the episode with terminated=True",
    "a duration is negative, NaN or infinite",
)
NO_FAULT = np.iinfo(np.int32).max
# A discounted episode restarts after this many times 1 / (1 − discount) steps, when under 1% of
# its weight is left. Otherwise the states near the start, which matter most, are seen only once.
_DISCOUNTED_SPANS = 5


class Stream(NamedTuple):
    """One run's episodes in progress."""

    lanes: Lanes
    seed: Any  # the run's
    origin: Any  # of the current trial's seeds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sampler:
    """Steps one run's lanes."""

    collector: Collector
    lanes: int = field(metadata={"static": True})

    def begin(self, seed: Any, trial: Any) -> Stream:
        xp = namespace(seed)
        words = KeyedRng(episode_seeds(seed, xp.zeros(1), xp.zeros(1, int) + trial)).bits(2)
        numbers = xp.arange(self.lanes, dtype=np.uint32)
        episodes = self.collector.begin(numbers, self._schedule._replace(origin=words[0]))
        return Stream(self.collector.look(episodes), seed, words[0])

    def tick(
        self, behaviour_of: Callable[[Any], Behaviour], state: Any, stream: Stream, each: Any
    ) -> tuple[Stream, tuple[Tick, Any]]:
        """One step in every lane, and the tally of the returns that it completed.

        `each` makes a function of one run into one of all those in `state` and `stream`.
        """
        move = each(lambda state, stream: self._move(behaviour_of(state), stream))
        moved, taken, ended, tally = move(state, stream)
        return if_any(ended, lambda: each(self._renewed)(moved, ended), moved), (taken, tally)

    def first_fault(self, block: Block, blocks_before: Any) -> Any:
        """The first faulty step, counted from the blocks before, × 4 + its place in `PROBLEMS`."""
        ticks, space = block.ticks, self.collector.observer.spec.actions
        xp, size, shape = namespace(ticks.reward), ticks.reward.size, ticks.reward.shape
        seen = xp.isfinite(ticks.seen.inputs).all(1) & xp.isfinite(ticks.reached.inputs).all(1)
        free = space.possible(ticks.allowed.reshape(size, -1)).reshape(shape)
        codes = 4 * (blocks_before * size + xp.arange(size).reshape(shape))
        fault = xp.where(xp.isfinite(ticks.reward), NO_FAULT, codes)
        fault = xp.where(are_durations(ticks.duration), fault, codes + 3)
        return xp.where(seen, xp.where(free, fault, codes + 2), codes + 1).min().astype(np.int32)

    def _move(self, behaviour: Behaviour, stream: Stream) -> tuple[Any, ...]:
        interface, (actor, deviations, limit) = self.collector.interface, behaviour
        limit = namespace(limit).minimum(limit, self._schedule.limit)
        schedule = self._schedule._replace(origin=stream.origin, limit=limit)
        rng = KeyedRng(stream.lanes.episodes.seeds(schedule))
        noise = interface.head.noise(rng.random((self.lanes, interface.head.size)).T)
        lanes, taken, ended = self.collector.move(actor, deviations, schedule, stream.lanes, noise)
        if interface.objective.continuing:
            tally = namespace(ended).array([taken.reward, taken.duration])
        else:
            tally = namespace(ended).array([lanes.episodes.earned.total[:, 0] * ended, ended])
        return stream._replace(lanes=lanes), taken, ended, tally

    def _renewed(self, stream: Stream, ended: Any) -> Stream:
        schedule = self._schedule._replace(origin=stream.origin)
        return stream._replace(lanes=self.collector.renewed(stream.lanes, ended, schedule))

    @cached_property
    def _schedule(self) -> Schedule:
        objective = self.collector.interface.objective
        span = _DISCOUNTED_SPANS / (1 - objective.discount) if objective.discount < 1 else NO_LIMIT
        return Schedule.of(None, objective, objective.limit or math.ceil(span), self.lanes)
