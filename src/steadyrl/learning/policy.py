"""What `learn` hands over."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SteadyError
from ..networks.distributions import Softmax
from ..networks.mlp import apply
from ..policy import Observer, Policy, View
from .task import Task


@dataclass(eq=False)
class LearnedPolicy(Policy):
    """A network, and how it reads a model's observations.

    Unless a published method was given another, `network` is an `Mlp` of NumPy arrays.
    """

    observer: Observer = field(repr=False)
    network: Any = field(repr=False)
    features: int
    remembers: bool = False

    stochastic = True

    @cached_property
    def task(self) -> Task:
        return Task.of(self.observer.spec, self.features, remembers=self.remembers)

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, self.task.memory_size))

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, outputs = self.task.distribution, self._outputs(view, memory, time)
        if rng is None:
            choice = actions.mode(outputs)
        else:
            choice = actions.sample(outputs, view.allowed, actions.host_noise(rng, (len(outputs),)))
        return actions.action(choice), self.task.remember(memory, view.features, choice)

    def probabilities(
        self, observations: Any, time: int | None = None, *, memory: Any = None, allowed: Any = None
    ) -> np.ndarray:
        """The chance of each action, one row for each observation; by default with no memories."""
        if not isinstance(self.task.distribution, Softmax):
            raise SteadyError("Continuous actions have no list of probabilities. Use `act`.")
        view = self._view(observations, allowed)
        memory = self.initial_memory(len(view.features)) if memory is None else memory
        return self.task.distribution.probabilities(self._outputs(view, memory, time))

    def _outputs(self, view: View, memory: np.ndarray, time: int | None) -> np.ndarray:
        horizon = self.task.limit
        if self.task.timed and (time is None or time not in range(horizon or 0)):
            raise SteadyError(
                f"This policy depends on the stage: pass a time from 0 and below {horizon}, not "
                f"{time!r}."
            )
        inputs = self.task.inputs(view.features, memory, np.full(len(memory), time or 0))
        outputs = apply(self.network, inputs.astype(np.float32))
        return self.task.distribution.mask(outputs, view.allowed)
