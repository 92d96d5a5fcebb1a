"""Policies that take the allowed action of highest estimated value."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from ..arrays import is_traced, namespace
from ..errors import SteadyError, require_count
from ..policy import Policy, View

Placed = TypeVar("Placed", bound=Policy)


class GreedyPolicy(Policy):
    """What every planner returns. Subclasses implement `values`.

    In a trace, a policy gives NaN values and the action −1 for a state that it must leave to the
    host.
    """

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
        if not (spec := self.observer.spec).num_actions:
            raise SteadyError(f"`q` needs a model with `num_actions`, and this has {spec.actions}.")
        view = self.observer.read(observations)
        return np.where(view.allowed, self.values(view, self.stage(time)), -np.inf)

    def extrapolation(self, observations: Any, time: int | None = None) -> np.ndarray | None:
        """How far each observation extrapolates: 1 among the anchors, more outside them.

        It is infinite outside their span, and for a state that a table does not list.
        """
        return self.norms(self.observer.read(observations), self.stage(time))

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return best_actions(self.values(view, self.stage(time)), view.allowed), memory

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
        if is_traced(time) or np.ndim(time):  # from a rollout
            return time
        require_count("time", time, least=0)
        if time >= limit:
            raise SteadyError(f"time={time} is past the last stage, which is {limit - 1}.")
        return int(time)

    def stage_index(self, stage: int, count: int) -> int:
        """Which of `count` items serves a stage, if they are for 1, 2, ... or more steps to go."""
        to_go = (self.observer.spec.objective.limit or 1) - stage
        return namespace(to_go).minimum(to_go, count) - 1 if count > 1 else 0


def best_actions(values: Float[np.ndarray, "n actions"], allowed: np.ndarray) -> np.ndarray:
    """The first of the allowed actions that have the highest value."""
    xp, count = namespace(values, allowed), allowed.shape[1]
    if xp is np:
        return np.where(allowed, values, -np.inf).argmax(1)
    # JAX lowers `argmax` after the block has ended, when float64 is no longer enabled.
    with jax.enable_x64():
        values = xp.where(allowed, values, -np.inf)
        highest = values == values.max(1, keepdims=True)
        first = xp.where(highest, np.arange(count, dtype=np.int32), count).min(1)
        return xp.where(xp.isnan(values).any(1), -1, first)


@contextmanager
def in_float64(view: View) -> Iterator[View]:
    """A block in which a trace computes as the host does. The model must not run inside it."""
    with jax.enable_x64():
        yield view._replace(features=view.features.astype(np.float64, copy=False))


def on_device(policy: Placed) -> Placed:
    """A policy whose own arrays keep their 64 bits as arguments of a compiled function."""
    observer = policy.observer
    with jax.enable_x64():
        return jax.tree.map(
            lambda part: part if part is observer else jax.device_put(part),
            policy,
            is_leaf=lambda part: part is observer,
        )
