"""Episodes under an actor, a tick at a time, in NumPy or in JAX."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arrays import namespace
from ..objectives import Objective
from ..policy import Observer
from ..simulation.environment import VectorEnv
from ..simulation.rollout import Episodes, Schedule, advance, restart
from .encoding import Encoding
from .heads import Head, barrier
from .memory import Memory
from .network import Network


@dataclass(frozen=True)
class Interface:
    """What a problem's networks read, and how they act."""

    objective: Objective
    head: Head
    features: int
    memory: Memory | None

    @property
    def memory_size(self) -> int:
        return self.memory.slots * (self.features + self.head.code_size) if self.memory else 0

    @property
    def adapting(self) -> np.ndarray:
        """Which readings' units follow the policy. A late stage stays as near when it is rare."""
        return np.repeat(
            [True, False], [self.features + self.memory_size, 2 * self.objective.staged]
        )

    def readings(self, features: Any, memory: Any, stage: Any) -> Any:
        """The actor's: the features, the memory, and the time left if it must be told the stage."""
        xp, parts = namespace(features, stage), [features, memory]
        if self.objective.staged:
            # The reciprocal tells the last few stages apart, where policies change fastest.
            left = (self.objective.stages - stage)[:, None]
            parts += [left / self.objective.stages, 1 / (1 + left)]
        return xp.concatenate(parts, 1).T

    def remember(self, memory: Any, readings: Any, choice: Any) -> Any:
        if self.memory is None:
            return memory
        event = [readings[: self.features], self.head.code(choice)]
        return self.memory(memory, namespace(*event).concatenate(event).T)


class Actor(NamedTuple):
    encoding: Encoding
    network: Network

    def __call__(self, readings: Any) -> Any:
        return self.network(self.encoding(readings))


class Lanes(NamedTuple):
    """Episodes in progress, and what the networks see of them."""

    episodes: Episodes
    readings: Any
    extras: Any  # what only the critic reads
    allowed: Any


class Tick(NamedTuple):
    """One step of every lane. Lanes are on the last axis, except in `allowed`."""

    readings: Any
    extras: Any
    allowed: Any
    choice: Any
    log_probability: Any
    bonus: Any
    reward: Any
    terminal: Any  # nothing is earned afterwards
    truncated: Any  # the next tick does not go on from `reached`, though the value does
    reached: Any  # the readings and the extras that followed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Collector:
    """Steps lanes under an actor."""

    env: VectorEnv
    observer: Observer
    interface: Interface = field(metadata={"static": True})
    privileged: bool = field(metadata={"static": True})  # whether the critic reads the state itself

    def begin(self, numbers: Any, schedule: Schedule) -> Episodes:
        episodes = Episodes.begin(None, self._blank_memory(numbers), numbers)
        return episodes._replace(states=self.env.reset(episodes.seeds(schedule)))

    def tick(
        self, actor: Actor, heat: Any, schedule: Schedule, lanes: Lanes, noise: Any
    ) -> tuple[Lanes, Tick]:
        head, (episodes, readings, _, allowed) = self.interface.head, lanes
        law = head.law(actor(readings), allowed, heat)
        choice = head.sample(law, noise)
        memory = self.interface.remember(episodes.memory, readings, choice)
        episodes, steps, ended = advance(
            self.env, episodes._replace(memory=memory), head.action(choice, allowed), schedule
        )
        after, truncated = self.look(episodes), steps.truncated & ~steps.terminated
        terminal = (steps.terminated | (episodes.age >= schedule.limit)) & (
            not self.interface.objective.continuing
        )
        drawn = choice, head.log_probability(law, choice), head.bonus(law, barrier(heat))
        tick = Tick(*lanes[1:], *drawn, steps.rewards, terminal, truncated, after[1:3])

        def anew() -> Lanes:
            return self.look(self.restarted(episodes, ended, schedule))

        if namespace(ended) is np:
            return anew() if ended.any() else after, tick
        return jax.lax.cond(ended.any(), anew, lambda: after), tick

    def restarted(self, episodes: Episodes, which: Any, schedule: Schedule) -> Episodes:
        """With the next episode in these lanes."""
        return restart(self.env, episodes, which, self._blank_memory(which), schedule)

    def look(self, episodes: Episodes) -> Lanes:
        observations = self.env.observe(episodes.states)
        features = self.observer.features(observations)
        readings = self.interface.readings(features, episodes.memory, episodes.age)
        allowed = self.env.allowed(episodes.states, observations)
        return Lanes(episodes, readings, self.extras(episodes.states, episodes.age), allowed)

    def extras(self, states: Any, age: Any) -> Any:
        """What only the critic reads: the time, where the actor is not told it, and the state."""
        xp, objective = namespace(age), self.interface.objective
        parts = [xp.zeros((len(age), 0))]
        if objective.limit and not objective.staged:
            parts.append(age[:, None] / objective.limit)
        if self.privileged:
            parts += [leaf.reshape(len(age), -1) for leaf in jax.tree.leaves(states)]
        return xp.concatenate(parts, 1).T

    def _blank_memory(self, like: Any) -> Any:
        return namespace(like).zeros((len(like), self.interface.memory_size))
