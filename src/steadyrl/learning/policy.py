"""What `learn` hands over."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..arrays import is_traced, namespace
from ..errors import SteadyError
from ..networks.distributions import Softmax
from ..networks.factored import Distribution
from ..networks.memory import Memory
from ..networks.mlp import apply
from ..policy import Observer, Policy, View
from .task import Task

_SECONDS_PER_PARAMETER = 5e-11


class LearnedPolicy(Policy, eqx.Module):
    """A network, and how it reads a model's observations.

    Unless a published method was given another, `network` is an `Mlp` of NumPy arrays.
    """

    observer: Observer = eqx.field(repr=False)
    network: Any = eqx.field(repr=False)
    distribution: Distribution
    features: int
    memory: Memory | None

    stochastic = True

    @property
    def traceable(self) -> bool:
        return self.observer.traceable

    @property
    def cost(self) -> float:
        weights = filter(eqx.is_array, jax.tree.leaves(self.network))
        return _SECONDS_PER_PARAMETER * sum(array.size for array in weights)

    @property
    def task(self) -> Task:
        return Task(self.observer.spec.objective, self.distribution, self.features, self.memory)

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.zeros((count, self.task.memory_size))

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        actions, outputs = self.distribution, self._outputs(view, memory, time)
        choice = (
            actions.mode(outputs) if rng is None else actions.sample(outputs, view.allowed, rng)
        )
        return actions.action(choice, view.allowed), self.task.remember(
            memory, view.features, choice
        )

    def probabilities(
        self, observations: Any, time: int | None = None, *, memory: Any = None, allowed: Any = None
    ) -> np.ndarray:
        """The chance of each action, one row for each observation; by default with no memories."""
        if not isinstance(self.distribution, Softmax):
            raise SteadyError("Only a single choice has a list of probabilities. Use `act`.")
        view = self._view(observations, allowed)
        memory = self.initial_memory(len(view.features)) if memory is None else memory
        return self.distribution.probabilities(self._outputs(view, memory, time))

    def _outputs(self, view: View, memory: Any, time: Any) -> Any:
        task = self.task
        if task.objective.staged and not (is_traced(time) or time in range(task.objective.stages)):
            raise SteadyError(
                "This policy depends on the stage: pass a time from 0 and below "
                f"{task.objective.stages}, not {time!r}."
            )
        stages = namespace(view.features).full(len(memory), 0 if time is None else time)
        inputs = task.inputs(view.features, memory, stages).astype(np.float32)
        return self.distribution.mask(apply(self.network, inputs), view.allowed)
