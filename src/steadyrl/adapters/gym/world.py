"""A Gymnasium environment as a world, which runs episodes but cannot be put in a chosen state."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from ...contract import Contract
from ...errors import SteadyError
from ...objectives import Episodic, Objective
from ...simulation.layout import Rows
from ...simulation.world import Lanes, World
from .lanes import SeparateLanes, VectorLanes
from .spaces import Actions, Observations
from .toy_text import ToyText, is_tabular

# An episode of an environment that states no time limit is cut after this many steps.
_DEFAULT_LIMIT = 10_000
# Enough environments to share the cost of a policy's call; few enough for heavy ones to fit.
_MOST_ENVS = 64


class GymWorld(World):
    """One environment or vector environment, which serves one set of lanes at a time."""

    def __init__(self, env: Any, objective: Objective, hidden_state: bool) -> None:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        self.env, self.objective, self.hidden_state = env, objective, hidden_state
        self.observations = Observations(getattr(env, f"{prefix}observation_space"))
        self.actions = Actions(getattr(env, f"{prefix}action_space"))
        self.observation_layout = self.observations.layout
        self.action_values, self.action_bounds = self.actions.values, self.actions.bounds
        self.num_actions = None if self.action_values is None else len(self.action_values)
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.contract = replace(Contract.of(self), name=name, observes=True)

    def open(self, count: int, seed: np.random.SeedSequence) -> Lanes:
        if isinstance(self.env, VectorEnv):
            return VectorLanes(self, self.env, count, seed)
        return SeparateLanes(self, [self.env], seed)

    def describe(self, observations: Rows) -> tuple[np.ndarray, np.ndarray]:
        allowed = np.ones((len(observations), self.contract.num_actions), bool)
        return self.observations.features(observations), allowed


class GymFactory(GymWorld):
    """Makes as many environments as its lanes need, and uses them again when those are dropped."""

    def __init__(
        self, make: Callable[[], Any], env: Any, objective: Objective, hidden_state: bool
    ) -> None:
        super().__init__(env, objective, hidden_state)
        self._make, self._idle = make, [env]
        weakref.finalize(self, _close, self._idle)

    def open(self, count: int, seed: np.random.SeedSequence) -> Lanes:
        idle = self._idle
        envs = [idle.pop() if idle else self._make() for _ in range(min(count, _MOST_ENVS))]
        lanes = SeparateLanes(self, envs, seed)
        weakref.finalize(lanes, idle.extend, envs)
        return lanes


def problem_of(
    source: Any, objective: Objective | None, hidden_state: bool, options: dict[str, Any]
) -> GymWorld | ToyText:
    """See `from_gymnasium`."""
    if options and not isinstance(source, str):
        raise SteadyError(f"Options such as {next(iter(options))} go with an environment's id.")
    make = partial(_make, source, options) if isinstance(source, str) else source
    env = make() if callable(make) else source
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise SteadyError(f"Expected a Gymnasium environment or its id, not {env!r}.")
    objective = objective or Episodic(_time_limit(env) or _DEFAULT_LIMIT)
    if isinstance(env, VectorEnv):
        return GymWorld(env, objective, hidden_state)
    if is_tabular(env) and not hidden_state:
        return ToyText(env.unwrapped, objective)
    if callable(make):
        return GymFactory(make, env, objective, hidden_state)
    return GymWorld(env, objective, hidden_state)


def _make(name: str, options: dict[str, Any]) -> gymnasium.Env:
    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, TypeError, ModuleNotFoundError) as error:
        raise SteadyError(f"Gymnasium cannot make {name!r}: {error}") from None


def _time_limit(env: Any) -> int | None:
    # A `TimeLimit` around an environment without a spec shows its limit only in this attribute.
    if isinstance(env, gymnasium.Env) and env.has_wrapper_attr("_max_episode_steps"):
        return env.get_wrapper_attr("_max_episode_steps")
    return env.spec and env.spec.max_episode_steps


def _close(envs: list[Any]) -> None:
    for env in envs:
        env.close()
