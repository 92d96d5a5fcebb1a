"""The least that a problem offers: episodes, run side by side."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from ..errors import SteadyError
from ..parallel import Executor
from ..policy import View
from ..spec import ModelSpec
from .layout import Layout, Rows

Which = Int[np.ndarray, " n"]


class Outcome(NamedTuple):
    rewards: Float[np.ndarray, " n"]
    terminated: Bool[np.ndarray, " n"]
    truncated: Bool[np.ndarray, " n"]


class Lanes(Protocol):
    """Episodes in progress, each already reset. `which` lists the lanes that a call concerns."""

    size: int

    def view(self, which: Which) -> View:
        """What the controller sees. After a truncation this is the true last observation."""
        ...

    def step(self, which: Which, actions: np.ndarray) -> Outcome: ...

    def restart(self, which: Which) -> None: ...


class Environment(ABC):
    """A problem as evaluation and learning see it. It counts the steps taken in `calls`."""

    spec: ModelSpec
    observation_layout: Layout
    # Roughly how many steps it does in a second. This sizes default effort, and is a constant
    # rather than a measurement so that a seed fixes the result.
    speed: float = 1e5
    calls: int = 0
    workers = Executor()  # those of the job at hand

    @abstractmethod
    def open(self, count: int, seed: np.random.SeedSequence) -> Lanes:
        """Start `count` episodes, or as many as can run at once. A seed fixes all their noise."""

    @abstractmethod
    def describe(self, observations: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The features and the mask of actions of each observation."""

    def release(self) -> None:
        """Go on alone, as a policy's world must once its job is over."""
        self.workers = Executor()

    def look(self, observations: Rows) -> View:
        """The checked view of some observations."""
        features, allowed = self.describe(observations)
        self._require(
            np.all(np.isfinite(features), axis=1), observations, "has features that are not finite"
        )
        if self.spec.num_actions:
            problem = "allows no action; allow one, or end the episode with terminated=True"
            self._require(np.any(allowed, axis=1), observations, problem)
        return View(observations, features, allowed)

    def read(self, observations: Any) -> View:
        return self.look(self.observation_layout.read(observations))

    def _require(self, fine: np.ndarray, observations: Rows, problem: str) -> None:
        if not fine.all():
            shown = self.observation_layout.show(observations[np.argmin(fine)])
            noun = "observation" if self.spec.observes else "state"
            raise SteadyError(f"In {self.spec.name}, the {noun} {shown} {problem}.")
