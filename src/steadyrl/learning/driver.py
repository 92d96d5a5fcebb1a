"""What the two drivers have in common. A driver advances a group of runs by some blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from .. import xla
from ..simulation.noise import as_key
from .experience import NO_FAULT, PROBLEMS
from .learner import Diagnostics, Learner
from .task import Task


class Runs(NamedTuple):
    """The whole state of a group of runs."""

    learner: Any
    stream: Any


class Reading(NamedTuple):
    """The learned networks and the diagnostics of a group, as NumPy arrays with runs first."""

    networks: Any  # only their arrays
    diagnostics: Diagnostics


class Fault(Exception):
    """The model gave something that cannot be learned from."""

    def __init__(self, run: int, step: int, problem: str) -> None:
        super().__init__(run, step, problem)
        self.run, self.step, self.problem = run, step, problem

    @classmethod
    def check(cls, codes: np.ndarray, steps_before: int) -> None:
        """Raise the earliest of the runs' faults, as `first_fault` codes them."""
        if (code := int(codes.min())) != NO_FAULT:
            raise cls(int(codes.argmin()), steps_before + code // 4 + 1, PROBLEMS[code % 4])


class Driver(ABC):
    """Runs a learner on a problem. Where calls to `advance` begin and end changes nothing."""

    learner: Learner
    task: Task
    lanes: int
    group_size: int  # the most runs that it advances together
    workers: int  # the most groups that may advance at the same time
    chunk: int  # the blocks in a call to `advance` that takes about a second

    @cached_property
    def block_steps(self) -> int:
        return self.lanes * self.learner.ticks(self.lanes)

    @abstractmethod
    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        """The first state of the runs with these numbers."""

    @abstractmethod
    def advance(
        self, runs: Runs, start: int, stop: int
    ) -> tuple[Runs, Float[np.ndarray, "runs 2"]]:
        """Go from block `start` to `stop`. Also returns each run's tally, or raises a `Fault`."""

    @abstractmethod
    def conclude(self, runs: Runs) -> Runs:
        """End the trial of a periodic learner, and restart its episodes."""

    @abstractmethod
    def read(self, runs: Runs) -> Reading: ...

    def network(self, arrays: Any) -> Any:
        """A whole network, from one run's arrays in a `Reading`."""
        return eqx.combine(arrays, self._skeleton)

    @cached_property
    def _skeleton(self) -> Any:
        def first(key: Any) -> Any:
            state = self.learner.init(self.task, self.lanes, key)
            return eqx.filter(self.learner.learned_network(self.task, state), eqx.is_array, True)

        return eqx.filter_eval_shape(first, jax.eval_shape(jax.random.key, 0))


@cache
def compiled(function: Callable[..., Any], *, vectorised: bool = False) -> Callable[..., Any]:
    return xla.jit(function, vectorised=vectorised)


def reading(learner: Learner, task: Task, state: Any) -> Reading:
    """The reading of one run."""
    network = learner.learned_network(task, state)
    return Reading(eqx.filter(network, eqx.is_array), learner.diagnostics(state))


def run_seed(seed: int, run: int) -> np.ndarray:
    """The data of the key from which a run draws everything, whatever the method."""
    return np.random.SeedSequence(seed, spawn_key=(run,)).generate_state(2)


def first_state(learner: Learner, task: Task, lanes: int, seed: Any) -> Any:
    return learner.init(task, lanes, jax.random.fold_in(as_key(seed), 0))
