"""A problem as a learner sees it: inputs, choices, and when and how episodes end."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp

from ..arrays import namespace
from ..networks import memory
from ..networks.distributions import Distribution, Gaussian, Softmax
from ..objectives import Discounted, Objective
from ..spec import ModelSpec

# Where the objective has no discount and no near end, a critic looks about this far ahead.
FORESIGHT = 100
# A discounted episode restarts after this many times 1 / (1 − discount) steps, when under 1% of
# its weight is left. Otherwise the states near the start, which matter most, are seen only once.
_DISCOUNTED_SPANS = 5
_LONGEST_EPISODE = 2**31 - 1  # stages are counted in 32 bits


class Transition(NamedTuple):
    """Steps of experience. A block of them has the leading axes (ticks, lanes)."""

    inputs: Any
    allowed: Any
    choice: Any
    reward: Any
    next_inputs: Any  # after a truncation, those of the true last observation
    terminal: Any  # nothing is earned afterwards
    cut: Any  # the next step in this lane does not continue this one


class Episodes(NamedTuple):
    """What is kept about the episodes in progress, one for each lane."""

    memory: Any
    stage: Any
    earned: Any


@dataclass(frozen=True)
class Task:
    """All that a learner knows of a problem. Its methods work in NumPy and in JAX."""

    objective: Objective
    distribution: Distribution
    features: int
    remembers: bool = False

    @classmethod
    def of(cls, spec: ModelSpec, features: int, *, remembers: bool = False) -> "Task":
        distribution = Softmax(spec.num_actions)
        if spec.action_bounds is not None:
            low, high = spec.action_bounds
            distribution = Gaussian(
                tuple(low.ravel().tolist()), tuple(high.ravel().tolist()), low.shape
            )
        return cls(spec.objective, distribution, features, remembers)

    @property
    def timed(self) -> bool:
        """Whether the policy is told the stage."""
        return self.objective.staged

    @property
    def continuing(self) -> bool:
        """Whether what is earned after a restart counts too."""
        return self.objective.continuing

    @cached_property
    def limit(self) -> int | None:
        """The number of steps after which an episode is restarted."""
        limit = self.objective.limit
        if isinstance(self.objective, Discounted):
            limit = math.ceil(_DISCOUNTED_SPANS / (1 - self.objective.discount))
        return limit and min(limit, _LONGEST_EPISODE)

    @cached_property
    def limit_is_final(self) -> bool:
        """Whether the limit ends what can be earned. A distant one is only a truncation."""
        return self.timed or (self.objective.limit or math.inf) <= FORESIGHT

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
        return self.remembers * memory.SLOTS * (self.features + self.distribution.code_size)

    @property
    def input_size(self) -> int:
        return self.features + self.memory_size + 2 * self.timed

    def inputs(self, features: Any, memory: Any, stage: Any) -> Any:
        """The network's inputs: the features, the memory, and the time left if that matters."""
        xp, parts = namespace(features, stage), [features, memory]
        if self.objective.staged:
            # The reciprocal tells the last few stages apart, where policies change fastest.
            left = (self.objective.stages - stage)[..., None]
            parts += [left / self.objective.stages, 1 / (1 + left)]
        return xp.concatenate(parts, -1)

    def remember(self, before: Any, features: Any, choice: Any) -> Any:
        if not self.remembers:
            return before
        event = [features, self.distribution.encode(choice)]
        return memory.remember(before, namespace(*event).concatenate(event, -1))

    def blank(self, shape: tuple[int, ...]) -> Transition:
        """Room for this many steps."""
        inputs, flags = jnp.zeros((*shape, self.input_size)), jnp.zeros(shape, bool)
        allowed, choice = self.distribution.blank(shape)
        return Transition(inputs, allowed, choice, jnp.zeros(shape), inputs, flags, flags)

    def fresh(self, lanes: int, xp: Any) -> Episodes:
        return Episodes(xp.zeros((lanes, self.memory_size)), xp.zeros(lanes, int), xp.zeros(lanes))

    def proceed(self, episodes: Episodes, inputs: Any, choice: Any, reward: Any) -> Episodes:
        """The episodes after one more step, whether or not it ended them."""
        if self.continuing:
            stage, earned = episodes.stage, reward
        else:
            stage = episodes.stage + 1
            earned = episodes.earned + self.objective.discount**episodes.stage * reward
        remembered = self.remember(episodes.memory, inputs[..., : self.features], choice)
        return Episodes(remembered, stage, earned)

    def endings(self, episodes: Episodes, terminated: Any, truncated: Any) -> tuple[Any, Any, Any]:
        """Which lanes must restart, and a transition's `terminal` and `cut`."""
        if self.continuing:
            return terminated | truncated, terminated & False, truncated & ~terminated
        expired = episodes.stage >= self.limit
        ended = terminated | truncated | expired
        return ended, terminated | (expired & self.limit_is_final), ended

    def tally(self, episodes: Episodes, ended: Any) -> Any:
        """The total and the number of the returns just completed; under `Average`, of rewards."""
        counted = ended | self.continuing
        return namespace(ended).array([(episodes.earned * counted).sum(), counted.sum()])
