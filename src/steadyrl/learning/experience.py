"""A learner's stream of experience, a tick at a time, in NumPy or in JAX."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arrays import namespace, select
from ..networks.mlp import apply
from ..policy import Observer
from ..simulation.environment import VectorEnv
from ..simulation.noise import KeyedRng, as_key, episode_seeds
from ..simulation.rollout import Episodes, Schedule, advance, restart
from .task import Task, Transition

PROBLEMS = (
    "a reward is NaN or infinite",
    "an observation's features are NaN or infinite",
    "an observation allows no action; allow one, or end the episode with terminated=True",
)
NO_FAULT = np.iinfo(np.int32).max


class Stream(NamedTuple):
    """One run's episodes in progress, and what its network sees of them."""

    episodes: Episodes
    inputs: Any
    allowed: Any
    seed: Any  # the run's
    origin: Any  # of the current trial's seeds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Collector:
    """Steps one run's lanes under its network. An Equinox module's methods are slow to call."""

    env: VectorEnv
    observer: Observer
    task: Task = field(metadata={"static": True})
    lanes: int = field(metadata={"static": True})

    def begin(self, seed: Any, trial: Any) -> Stream:
        xp = namespace(seed)
        origin = xp.asarray(jax.random.key_data(jax.random.fold_in(as_key(seed), trial + 1)))
        numbers = xp.arange(self.lanes, dtype=np.uint32)
        states = self.env.reset(episode_seeds(origin, numbers, 0 * numbers))
        episodes = Episodes.begin(states, self._blank_memory(xp), numbers)
        return Stream(episodes, *self._look(episodes), seed, origin)

    def tick(
        self, network_of: Callable[[Any], Any], state: Any, stream: Stream, each: Callable[..., Any]
    ) -> tuple[Stream, tuple[Transition, Any]]:
        """One step in every lane, and the tally of the returns that it completed.

        `each` makes a function of one run into one of all those in `state` and `stream`.
        """
        move = each(lambda state, stream: self._move(network_of(state), stream))
        stream, taken, ended, terminated, tally = move(state, stream)
        if namespace(ended) is not np:
            stream = jax.lax.cond(ended.any(), each(self._restart), lambda s, _: s, stream, ended)
        elif ended.any():
            stream = self._restart(stream, ended)
        next_inputs = each(select)(terminated, stream.inputs, taken.next_inputs)
        return stream, (taken._replace(next_inputs=next_inputs), tally)

    def _move(self, network: Any, stream: Stream) -> tuple[Any, ...]:
        task, actions, schedule = self.task, self.task.distribution, self._schedule(stream)
        episodes, inputs, allowed, *seeds = stream
        outputs = actions.mask(apply(network, inputs), allowed)
        choice = actions.sample(outputs, allowed, KeyedRng(episodes.seeds(schedule)))
        memory = task.remember(episodes.memory, inputs[..., : task.features], choice)
        episodes, steps, ended = advance(
            self.env, episodes._replace(memory=memory), actions.action(choice, allowed), schedule
        )
        after = Stream(episodes, *self._look(episodes), *seeds)
        terminal, cut = task.endings(episodes.age, steps.terminated, ended)
        taken = Transition(inputs, allowed, choice, steps.rewards, after.inputs, terminal, cut)
        counted = ended | task.objective.continuing
        returns = steps.rewards if task.objective.continuing else episodes.earned.total
        tally = namespace(ended).array([(returns * counted).sum(), counted.sum()])
        return after, taken, ended, steps.terminated, tally

    def _restart(self, stream: Stream, ended: Any) -> Stream:
        memory = self._blank_memory(namespace(ended))
        episodes = restart(self.env, stream.episodes, ended, memory, self._schedule(stream))
        return Stream(episodes, *self._look(episodes), stream.seed, stream.origin)

    def _look(self, episodes: Episodes) -> tuple[Any, Any]:
        observations = self.env.observe(episodes.states)
        inputs = self.task.inputs(
            self.observer.features(observations), episodes.memory, episodes.age
        )
        return inputs, self.env.allowed(episodes.states, observations)

    def _schedule(self, stream: Stream) -> Schedule:
        return Schedule.of(stream.origin, self.task.objective, self.task.limit, self.lanes)

    def _blank_memory(self, xp: Any) -> Any:
        return xp.zeros((self.lanes, self.task.memory_size))


def first_fault(task: Task, block: Transition, blocks_before: Any) -> Any:
    """The first faulty step, counted from the blocks before, × 4 + its place in `PROBLEMS`."""
    xp, size = namespace(block.reward), block.reward.size
    seen = xp.isfinite(block.inputs).all(-1) & xp.isfinite(block.next_inputs).all(-1)
    free = task.distribution.possible(block.allowed)
    codes = 4 * (blocks_before * size + xp.arange(size).reshape(block.reward.shape))
    fault = xp.where(xp.isfinite(block.reward), NO_FAULT, codes)
    return xp.where(seen, xp.where(free, fault, codes + 2), codes + 1).min().astype(np.int32)
