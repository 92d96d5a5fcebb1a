"""Policies that take the allowed action of highest estimated value."""

from abc import abstractmethod
from typing import Any

import numpy as np
from jaxtyping import Float

from ..errors import SteadyError, require_count
from ..policy import Policy, View


class GreedyPolicy(Policy):
    """What every planner returns. Subclasses implement `values`."""

    @abstractmethod
    def values(self, view: View, stage: int) -> Float[np.ndarray, "n actions"]:
        """The estimated value of each action. Those of forbidden actions are ignored."""

    def norms(self, view: View, stage: int) -> Float[np.ndarray, " n"] | None:
        """The ℓ1 norm of the weights behind each estimate, for a policy that interpolates."""
        return None

    def q(self, observations: Any, time: int | None = None) -> Float[np.ndarray, "n actions"]:
        """The estimated value of each action, and −inf where it is forbidden.

        Under `Average` these are relative values: only their differences mean anything.
        """
        return self._masked(self.observer.read(observations), time)

    def extrapolation(self, observations: Any, time: int | None = None) -> np.ndarray | None:
        """How far each observation extrapolates: 1 among the anchors, more outside them.

        It is infinite outside their span, and for a state that a table does not list.
        """
        return self.norms(self.observer.read(observations), self.stage(time))

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._masked(view, time).argmax(1), memory

    def stage(self, time: int | None) -> int:
        """The stage to plan for. Only `FiniteHorizon` insists on a time."""
        objective = self.observer.spec.objective
        limit = objective.limit
        if time is None and objective.staged:
            raise SteadyError(
                f"This policy depends on the stage: pass time=0 to {objective.stages - 1}."
            )
        if time is None or limit is None:
            return 0
        require_count("time", time, least=0)
        if time >= limit:
            raise SteadyError(f"time={time} is past the last stage, which is {limit - 1}.")
        return int(time)

    def stage_index(self, stage: int, count: int) -> int:
        """Which of `count` items serves a stage, if they are for 1, 2, ... or more steps to go."""
        return min((self.observer.spec.objective.limit or 1) - stage, count) - 1

    def _masked(self, view: View, time: int | None) -> np.ndarray:
        return np.where(view.allowed, self.values(view, self.stage(time)), -np.inf)
