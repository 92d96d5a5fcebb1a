"""Policies that are networks."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import register_dataclass

from .. import xla
from ..arrays import is_traced, namespace
from ..errors import SteadyError
from ..policy import Observer, Policy, View
from .encoding import Actor
from .experience import Interface
from .heads import Head, HeadSettings
from .memory import Memory

_SECONDS_PER_WEIGHT = 4e-11
# So many of the latest policies keep their compiled code for one observation.
_COMPILED_POLICIES = 64
_STATIC = {"static": True}


class NetworkPolicy(Policy):
    """Draws from the law that its network gives, or takes the likeliest action."""

    stochastic = True

    @property
    @abstractmethod
    def interface(self) -> Interface: ...

    @abstractmethod
    def law(self, inputs: Any, allowed: Any) -> Any: ...

    @property
    def traceable(self) -> bool:
        return self.observer.traceable

    @property
    def cost(self) -> float:
        weights = jax.tree.leaves(self.network)  # type: ignore[attr-defined]
        return _SECONDS_PER_WEIGHT * sum(getattr(array, "size", 0) for array in weights)

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, self.interface.memory_size))

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        head, inputs = self.interface.head, self.network_inputs(view, memory, time)
        law = self.law(inputs, view.allowed)
        if rng is None or not self.stochastic:
            choice = head.mode(law)
        else:
            choice = head.sample(law, head.noise(rng.random((len(memory), head.size)).T))
        return head.action(choice, view.allowed), self.interface.remember(memory, inputs, choice)

    def probabilities(
        self, observations: Any, time: int | None = None, *, memory: Any = None, allowed: Any = None
    ) -> np.ndarray:
        """The chance of each action, one row for each observation; by default with no memories."""
        if not self.observer.spec.num_actions:
            raise SteadyError("Only a single choice has a list of probabilities. Use `act`.")
        return self.probabilities_in(self._view(observations, allowed), memory, time)

    def probabilities_in(self, view: View, memory: Any = None, time: Any = None) -> np.ndarray:
        memory = self.initial_memory(len(view.features)) if memory is None else memory
        law = self.law(self.network_inputs(view, memory, time), view.allowed)
        return self.interface.head.probabilities(law).T

    def network_inputs(self, view: View, memory: Any, time: Any) -> Any:
        objective = self.interface.objective
        if objective.staged and not (is_traced(time) or time in range(objective.stages)):
            raise SteadyError(
                "This policy depends on the stage: pass a time from 0 and below "
                f"{objective.stages}, not {time!r}."
            )
        stages = namespace(view.features).full(len(memory), time if objective.staged else 0)
        return self.interface.inputs(view.features, memory, stages)


@register_dataclass
@dataclass(frozen=True, eq=False)
class ActorPolicy(NetworkPolicy):
    """The default methods' policy. It samples as it did at the end of its training."""

    observer: Observer  # pyright: ignore[reportIncompatibleVariableOverride]
    actor: Actor
    deviations: Any
    features: int = field(metadata=_STATIC)
    memory: Memory | None = field(metadata=_STATIC)
    settings: HeadSettings = field(metadata=_STATIC)

    @classmethod
    def of(
        cls, observer: Observer, interface: Interface, actor: Actor, deviations: Any, *others: Any
    ) -> Any:
        settings = interface.features, interface.memory, interface.head.settings
        return cls(observer, actor, deviations, *settings, *others)

    @cached_property
    def interface(self) -> Interface:  # pyright: ignore[reportIncompatibleMethodOverride]
        spec = self.observer.spec
        head = Head(spec.actions, self.settings)
        return Interface(spec.objective, head, self.features, self.memory)

    @property
    def network(self) -> Any:
        return self.actor.network

    def law(self, inputs: Any, allowed: Any) -> Any:
        return self.interface.head.law(self.actor(inputs), allowed, self.deviations)

    def act(
        self, observations: Any, time: int | None = None, *, key: Any = None, allowed: Any = None
    ) -> Any:
        """For one observation, a compiled call takes under half of NumPy's time.

        Real actions are left to NumPy, since float32 could round one past its limit.
        """
        observer: Any = self.observer
        objective, space = observer.spec.objective, observer.spec.actions
        timely = type(time) is int and 0 <= time < objective.stages
        timely |= time is None and not objective.staged
        plain = key is None and allowed is None and self.memory is None and space.whole
        if timely and plain and self.traceable and not is_traced(observations):
            rows = observer.layout.read(observations)
            if len(rows) == 1:
                found = _compiled_for_one(self)(observer.batch(rows), np.int32(time or 0))
                sound, *action = np.asarray(found).tolist()
                if sound:
                    return space.structured(np.reshape(action, (1, *space.shape)))
        return super().act(observations, time, key=key, allowed=allowed)


@lru_cache(_COMPILED_POLICIES)
@xla.preferring_cpu()
def _compiled_for_one(policy: ActorPolicy) -> Any:
    """From an observation and its stage to whether all is sound, and then the action's numbers."""
    observer = policy.observer

    def act(batch: Any, stage: Any) -> Any:
        view = observer.view(batch)
        actions, _ = policy.decide(view, policy.initial_memory(), stage, None)
        sound = observer.spec.actions.possible(view.allowed) & jnp.isfinite(view.features).all()
        return jnp.append(sound, actions)

    example = jax.tree.map(lambda leaf: leaf[None], observer.layout.example)
    return jax.jit(act).lower(example, np.int32(0)).compile()
