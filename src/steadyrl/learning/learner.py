"""What a learning method provides. The drivers own every loop."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
from jaxtyping import Array, PRNGKeyArray

from .task import Task, Transition


class Diagnostics(NamedTuple):
    """What a method can say about its state. It leaves None what does not apply to it."""

    gains: Any = None  # of the policy's parameters
    critic_gains: Any = None
    iterations: Any = None  # of conjugate gradient
    estimates: Any = None  # of the gradient, each over `period` steps, until the method stopped


class Learner(eqx.Module):
    """A method's settings, with pure functions of its state, which is a tree of arrays.

    A run simulates `lanes` episodes side by side. It acts for `ticks` steps of each, and then
    updates on that block.
    """

    lanes: ClassVar[int] = 1
    # Whether to use memory where a model says that it has hidden state.
    remembers: ClassVar[bool] = False

    def ticks(self, lanes: int) -> int:
        """The length of a block, given the number of lanes that the problem could open."""
        return 1

    @abstractmethod
    def init(self, task: Task, lanes: int, key: PRNGKeyArray) -> Any: ...

    @abstractmethod
    def update(self, task: Task, state: Any, block: Transition, steps: Array) -> Any:
        """Learn from a block. `steps` counts all steps so far, this block's too, as a float."""

    @abstractmethod
    def acting_network(self, task: Task, state: Any) -> Any:
        """The network that gathers experience."""

    def learned_network(self, task: Task, state: Any) -> Any:
        """The network to hand over, if learning stopped here."""
        return self.acting_network(task, state)

    def diagnostics(self, state: Any) -> Diagnostics:
        return Diagnostics()


class PeriodicLearner(Learner):
    """A learner that works in trials of `period` steps, each from a restart."""

    period: eqx.AbstractVar[int]

    @abstractmethod
    def conclude(self, state: Any) -> tuple[Any, Array]:
        """End a trial, and number the noise of the next. Equal numbers give equal noise."""
