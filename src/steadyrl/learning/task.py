"""A problem as a learner sees it: inputs, choices, and when and how episodes end."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp

from ..arrays import namespace
from ..networks.factored import Distribution
from ..networks.memory import Memory
from ..objectives import Discounted, Objective
from ..simulation.rollout import NO_LIMIT

# Where the objective has no discount and no near end, a critic looks about this far ahead.
FORESIGHT = 100
# A discounted episode restarts after this many times 1 / (1 − discount) steps, when under 1% of
# its weight is left. Otherwise the states near the start, which matter most, are seen only once.
_DISCOUNTED_SPANS = 5


class Transition(NamedTuple):
    """Steps of experience. A block of them has the leading axes (ticks, lanes)."""

    inputs: Any
    allowed: Any
    choice: Any
    reward: Any
    next_inputs: Any  # after a truncation, those of the true last observation
    terminal: Any  # nothing is earned afterwards
    cut: Any  # the next step in this lane does not continue this one


@dataclass(frozen=True)
class Task:
    """All that a learner knows of a problem. Its methods work in NumPy and in JAX."""

    objective: Objective
    distribution: Distribution
    features: int
    memory: Memory | None = None

    @cached_property
    def limit(self) -> int | None:
        """The number of steps after which an episode is restarted."""
        limit = self.objective.limit
        if isinstance(self.objective, Discounted):
            limit = math.ceil(_DISCOUNTED_SPANS / (1 - self.objective.discount))
        return limit and min(limit, NO_LIMIT)

    @cached_property
    def limit_is_final(self) -> bool:
        """Whether the limit ends what can be earned. A distant one is only a truncation."""
        return self.objective.staged or (self.objective.limit or math.inf) <= FORESIGHT

    @property
    def discount(self) -> float:
        """The discount that a critic should use."""
        if isinstance(self.objective, Discounted) or self.limit_is_final:
            return self.objective.discount
        return 1 - 1 / FORESIGHT

    def discounts(self, steps: Transition) -> Any:
        """The weight of the value that follows each step."""
        return self.discount * ~steps.terminal

    @property
    def memory_size(self) -> int:
        return (
            self.memory.slots * (self.features + self.distribution.code_size) if self.memory else 0
        )

    @property
    def input_size(self) -> int:
        return self.features + self.memory_size + 2 * self.objective.staged

    def inputs(self, features: Any, memory: Any, stage: Any) -> Any:
        """The network's inputs: the features, the memory, and the time left if that matters."""
        xp, parts = namespace(features, stage), [features, memory]
        if self.objective.staged:
            # The reciprocal tells the last few stages apart, where policies change fastest.
            left = (self.objective.stages - stage)[..., None]
            parts += [left / self.objective.stages, 1 / (1 + left)]
        return xp.concatenate(parts, -1)

    def remember(self, before: Any, features: Any, choice: Any) -> Any:
        if self.memory is None:
            return before
        event = [features, self.distribution.encode(choice)]
        return self.memory(before, namespace(*event).concatenate(event, -1))

    def blank(self, shape: tuple[int, ...]) -> Transition:
        """Room for this many steps."""
        inputs, flags = jnp.zeros((*shape, self.input_size)), jnp.zeros(shape, bool)
        allowed, choice = self.distribution.blank(shape)
        return Transition(inputs, allowed, choice, jnp.zeros(shape), inputs, flags, flags)

    def endings(self, age: Any, terminated: Any, ended: Any) -> tuple[Any, Any]:
        """A transition's `terminal` and `cut`."""
        if self.objective.continuing:
            return terminated & False, ended & ~terminated
        return terminated | ((age >= self.limit) & self.limit_is_final), ended
