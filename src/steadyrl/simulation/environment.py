"""The least that a problem offers: episodes, run side by side."""

import time
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float

from ..layout import Layout, Rows
from ..parallel import Executor
from ..policy import Observer
from ..spec import ModelSpec
from .noise import Seeds


class Steps(NamedTuple):
    """A batch of steps. Nothing is read from the state of a terminated one."""

    states: Any
    rewards: Float[np.ndarray, "*batch"]
    terminated: Bool[np.ndarray, "*batch"]
    truncated: Bool[np.ndarray, "*batch"]
    durations: Float[np.ndarray, "*batch"]
    metrics: Float[np.ndarray, "*batch metrics"]

    @classmethod
    def plain(cls, states: Any, rewards: np.ndarray, terminated: Any, truncated: Any) -> "Steps":
        """Steps of equal length, without metrics."""
        extra = np.ones(rewards.shape), np.empty((*rewards.shape, 0))
        return cls(states, rewards, terminated, truncated, *extra)


def are_durations(numbers: Any) -> Any:
    return (numbers >= 0) & (numbers < np.inf)


class VectorEnv(Protocol):
    """Steps a batch of episodes, one in each lane.

    States are rows on the host, and the model's own pytree in a trace. An outside environment
    keeps its states to itself, and gives the numbers of its lanes in their place.
    """

    def reset(self, seeds: Seeds) -> Any:
        """First states, one for each seed."""
        ...

    def restart(self, ended: Any, seeds: Seeds, states: Any) -> Any:
        """The states, with first ones where an episode has ended."""
        ...

    def observe(self, states: Any) -> Any:
        """What the controller sees. After a truncation this is the true last observation."""
        ...

    def allowed(self, states: Any, observations: Any) -> Any: ...

    def step(self, seeds: Seeds, states: Any, actions: Any) -> Steps: ...


class Environment(ABC):
    """A problem as evaluation and learning see it. It counts the steps taken in `calls`."""

    spec: ModelSpec
    observer: Observer
    # Roughly how many steps it does in a second. This sizes default effort, and is a constant
    # rather than a measurement so that a seed fixes the result.
    speed: float = 1e5
    calls: int = 0
    timed = False  # whether steps differ in duration. Python code shows that only as it runs.
    workers = Executor()  # those of the job at hand

    @property
    def observation_layout(self) -> Layout:
        return self.observer.layout

    @property
    def state_names(self) -> list[str]:
        """Of the columns of a state, or of an observation where that is all that shows."""
        return self.observer.layout.names

    @property
    def metric_names(self) -> tuple[str, ...]:
        return ()

    @property
    def cost(self) -> float:
        """Nominal seconds for a step in the quickest loop that can run it."""
        return 1 / self.speed

    @abstractmethod
    def open(self, count: int) -> tuple[VectorEnv, int]:
        """Room for `count` episodes, or for as many as can run at once; and how many that is."""

    def first_observation(self) -> Rows:
        """One that a reset gives, as a batch of one."""
        env, _ = self.open(1)
        return env.observe(env.reset(np.zeros((1, 2), np.uint32)))

    def fingerprint(self) -> bytes:
        """A digest of all that the model computes; empty where none can be complete."""
        return b""

    def clock(self) -> float:
        """Seconds from some origin, as if no sample had been recalled from a journal."""
        return time.perf_counter()

    def release(self) -> None:
        """Go on alone, as the observer of a policy must once its job is over."""
        self.workers = Executor()
