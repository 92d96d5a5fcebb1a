"""A policy that is a network."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jax.tree_util import register_dataclass

from ..arrays import is_traced, namespace
from ..errors import SteadyError
from ..policy import Observer, Policy, View
from .experience import Actor, Interface
from .heads import Head, HeadSettings
from .memory import Memory

_SECONDS_PER_WEIGHT = 4e-11
_STATIC = {"static": True}


@register_dataclass
@dataclass(frozen=True, eq=False)
class NetworkPolicy(Policy):
    """Takes the likeliest action of its actor."""

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    actor: Actor
    features: int = field(metadata=_STATIC)
    memory: Memory | None = field(metadata=_STATIC)
    settings: HeadSettings = field(metadata=_STATIC)

    @cached_property
    def interface(self) -> Interface:
        spec = self.observer.spec
        head = Head(spec.actions, self.settings)
        return Interface(spec.objective, head, self.features, self.memory)

    @property
    def traceable(self) -> bool:
        return self.observer.traceable

    @property
    def cost(self) -> float:
        return _SECONDS_PER_WEIGHT * self.actor.network.size

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, self.interface.memory_size))

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        return self.drawn(view, memory, time, None, 1.0)

    def drawn(self, view: View, memory: Any, time: Any, rng: Any, heat: Any) -> tuple[Any, Any]:
        """`decide`, by sampling at this heat if there is an `rng`."""
        head, readings = self.interface.head, self.readings(view, memory, time)
        law = head.law(self.actor(readings), view.allowed, heat)
        if rng is None:
            choice = head.mode(law)
        else:
            choice = head.sample(law, head.noise(rng.random((len(memory), head.space.size)).T))
        return head.action(choice, view.allowed), self.interface.remember(memory, readings, choice)

    def readings(self, view: View, memory: Any, time: Any) -> Any:
        objective = self.interface.objective
        if objective.staged and not (is_traced(time) or time in range(objective.stages)):
            raise SteadyError(
                "This policy depends on the stage: pass a time from 0 and below "
                f"{objective.stages}, not {time!r}."
            )
        stages = namespace(view.features).full(len(memory), time if objective.staged else 0)
        return self.interface.readings(view.features, memory, stages)


@register_dataclass
@dataclass(frozen=True, eq=False)
class Exploring(Policy):
    """A network's policy as it acts in training."""

    policy: NetworkPolicy
    heat: Any

    @property
    def observer(self) -> Observer:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.policy.observer

    @property
    def traceable(self) -> bool:
        return self.policy.traceable

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return self.policy.initial_memory(count)

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        return self.policy.drawn(view, memory, time, rng, self.heat)
