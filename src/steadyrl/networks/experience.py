"""Episodes under an actor, a tick at a time, in NumPy or in JAX."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from ..arrays import if_any, namespace
from ..objectives import Objective
from ..policy import Observer
from ..simulation.environment import VectorEnv
from ..simulation.rollout import Episodes, Schedule, advance, restart
from ..spec import ModelSpec
from .heads import Head
from .memory import Memory


@dataclass(frozen=True)
class Interface:
    """What a problem's networks read, and how they act."""

    objective: Objective
    head: Any  # a `Head`, or a published learner's distribution
    features: int
    memory: Memory | None = None

    @classmethod
    def of(cls, spec: ModelSpec, features: int) -> Self:
        memory = Memory() if spec.hidden_state else None
        return cls(spec.objective, Head(spec.actions), features, memory)

    @property
    def memory_size(self) -> int:
        return self.memory.slots * (self.features + self.head.code_size) if self.memory else 0

    @property
    def clocked(self) -> bool:
        """Whether episodes have a limit that only the critic is told of."""
        return bool(self.objective.limit) and not self.objective.staged

    @property
    def adapting(self) -> np.ndarray:
        """Which inputs' units follow the policy. A late stage stays as near when it is rare."""
        return np.repeat(
            [True, False], [self.features + self.memory_size, 2 * self.objective.staged]
        )

    def inputs(self, features: Any, memory: Any, stage: Any) -> Any:
        """The actor's: the features, the memory, and the time left if it must be told the stage."""
        if not (self.memory or self.objective.staged):
            return features.T
        xp, parts = namespace(features, stage), [features, memory]
        if self.objective.staged:
            # The reciprocal tells the last few stages apart, where policies change fastest.
            left = (self.objective.stages - stage)[:, None]
            parts += [left / self.objective.stages, 1 / (1 + left)]
        return xp.concatenate(parts, 1).T

    def at_limit(self, reached: "Seen") -> Any:
        """Which of a block's steps were the last that the objective allows."""
        if self.objective.staged:
            return reached.inputs[:, -2] <= 0
        return reached.privileged[:, 0] >= 1 if self.clocked else np.False_

    def remember(self, memory: Any, inputs: Any, choice: Any) -> Any:
        if self.memory is None:
            return memory
        event = [inputs[: self.features], self.head.code(choice)]
        return self.memory(memory, namespace(*event).concatenate(event).T)


class Seen(NamedTuple):
    """What the networks read. Lanes are on the last axis."""

    inputs: Any
    privileged: Any  # for the critic alone


class Lanes(NamedTuple):
    """Episodes in progress."""

    episodes: Episodes
    seen: Seen
    allowed: Any


class Tick(NamedTuple):
    """One step of every lane. Lanes are on the last axis, except in `allowed`."""

    seen: Seen
    allowed: Any
    choice: Any
    log_probability: Any  # of the choice, under a `Head`
    reward: Any  # less the price of any metrics
    duration: Any
    terminal: Any  # nothing is earned afterwards
    truncated: Any  # the next tick does not go on from `reached`, though the value does
    reached: Seen


class Block(NamedTuple):
    """Consecutive ticks, stacked on a first axis, and where they led."""

    ticks: Tick
    last: Seen


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Collector:
    """Steps lanes under an actor, which is a function from inputs to the head's outputs."""

    env: VectorEnv
    observer: Observer
    interface: Interface = field(metadata={"static": True})
    prices: Any = None  # of the metrics
    reads_state: bool = field(default=False, metadata={"static": True})  # the critic does

    def begin(self, numbers: Any, schedule: Schedule) -> Episodes:
        episodes = Episodes.begin(None, self._blank_memory(numbers), numbers)
        return episodes._replace(states=self.env.reset(episodes.seeds(schedule)))

    def tick(
        self, actor: Any, deviations: Any, schedule: Schedule, lanes: Lanes, noise: Any
    ) -> tuple[Lanes, Tick]:
        after, tick, ended = self.move(actor, deviations, schedule, lanes, noise)
        return if_any(ended, lambda: self.renewed(after, ended, schedule), after), tick

    def move(
        self, actor: Any, deviations: Any, schedule: Schedule, lanes: Lanes, noise: Any
    ) -> tuple[Lanes, Tick, Any]:
        """A tick that leaves episodes where they ended, and says which those are."""
        interface, (episodes, seen, allowed) = self.interface, lanes
        head, objective = interface.head, interface.objective
        law = head.law(actor(seen.inputs), allowed, deviations)
        choice = head.sample(law, noise)
        memory = interface.remember(episodes.memory, seen.inputs, choice)
        episodes, steps, ended = advance(
            self.env, episodes._replace(memory=memory), head.action(choice, allowed), schedule
        )
        after, over = self.look(episodes), steps.terminated
        over = over | (episodes.age >= objective.limit) if objective.limit else over
        chance = head.log_probability(law, choice) if isinstance(head, Head) else None
        endings = over & (not objective.continuing), ended & ~over
        rewards = (
            steps.rewards if self.prices is None else steps.rewards - steps.metrics @ self.prices
        )
        tick = Tick(seen, allowed, choice, chance, rewards, steps.durations, *endings, after.seen)
        return after, tick, ended

    def renewed(self, lanes: Lanes, which: Any, schedule: Schedule) -> Lanes:
        return self.look(self.restarted(lanes.episodes, which, schedule))

    def restarted(self, episodes: Episodes, which: Any, schedule: Schedule) -> Episodes:
        """With the next episode in these lanes."""
        return restart(self.env, episodes, which, self._blank_memory(which), schedule)

    def look(self, episodes: Episodes) -> Lanes:
        states, observations = episodes.states, self.env.observe(episodes.states)
        features = self.observer.features(observations)
        inputs = self.interface.inputs(features, episodes.memory, episodes.age)
        seen = Seen(inputs, self.privileged(states, episodes.age))
        return Lanes(episodes, seen, self.env.allowed(states, observations))

    def privileged(self, states: Any, age: Any) -> Any:
        """What only the critic reads: the time, where the actor is not told it, and the state."""
        xp, objective = namespace(age), self.interface.objective
        parts = [xp.zeros((0, len(age)))]
        if self.interface.clocked:
            parts.append(age[None] / objective.limit)
        if self.reads_state:
            parts += [leaf.reshape(len(age), -1).T for leaf in jax.tree.leaves(states)]
        return xp.concatenate(parts)

    def _blank_memory(self, like: Any) -> Any:
        return namespace(like).zeros((len(like), self.interface.memory_size))
