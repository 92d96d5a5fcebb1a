"""A Gymnasium environment, which runs episodes but cannot be put in a chosen state."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from ...errors import SteadyError
from ...layout import Rows
from ...objectives import Episodic, Objective
from ...policy import Observer, View
from ...simulation.environment import Environment
from ...spec import ModelSpec
from .masks import MASK_KEY, Masks
from .spaces import Actions, Observations
from .toy_text import tabular_model
from .vector import Interface, SeparateEnvs, SubEnvs
from .wrappers import require_true_resets, time_limit

# An episode of an environment that states no time limit is cut after this many steps.
_ASSUMED = Episodic(10_000)
# Enough environments to share the cost of a policy's call; few enough for heavy ones to fit.
_MOST_ENVS = 64


class GymObserver(Observer):
    """Reads an environment's observations. While it runs, masks come from the lanes."""

    def __init__(self, spec: ModelSpec, observations: Observations, masked: bool) -> None:
        self.spec, self.layout = spec, observations.layout
        self._observations, self._masked = observations, masked

    def features(self, observations: Rows) -> np.ndarray:
        return self._observations.features(observations)

    def read(self, observations: Any) -> View:
        view = super().read(observations)
        return (
            view.restricted(self.spec.actions, self.own_mask(view.observations))
            if self._masked
            else view
        )

    def own_mask(self, observations: Rows) -> Any:
        return self.layout.unpack(observations)[MASK_KEY] if self._masked else None


class GymEnvironment(Environment):
    """One environment or vector environment, which serves one set of lanes at a time."""

    def __init__(self, env: Any, objective: Objective, hidden_state: bool) -> None:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        self.env, self.objective, self.hidden_state = env, objective, hidden_state
        space = getattr(env, f"{prefix}observation_space")
        observations, actions = Observations(space), Actions(getattr(env, f"{prefix}action_space"))
        self.action_space, masks = actions.declared, Masks(env, space, actions.space)
        self.action_values = actions.space.labels if actions.space.count else None
        assumed_limit = _ASSUMED.max_steps if objective is _ASSUMED else None
        self.interface = Interface(observations, actions, masks, assumed_limit)
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.spec = replace(
            ModelSpec.of(self), name=name, observes=True, separate_mask=masks.separate
        )
        self.observer = GymObserver(self.spec, observations, masks.in_observation)

    @property
    def num_actions(self) -> int | None:
        return self.action_values and len(self.action_values)

    def open(self, count: int) -> tuple[Any, int]:
        if isinstance(self.env, VectorEnv):
            lanes = SubEnvs(self, self.interface, self.env, count)
            return lanes, lanes.size
        return SeparateEnvs(self, self.interface, [self.env]), 1


class GymFactory(GymEnvironment):
    """Makes as many environments as its lanes need, and uses them again when those are dropped."""

    def __init__(
        self, make: Callable[[], Any], envs: list[Any], objective: Objective, hidden_state: bool
    ) -> None:
        super().__init__(envs[0], objective, hidden_state)
        self._make, self._idle, self._made = make, envs, list(envs)
        weakref.finalize(self, _close, self._made)

    def open(self, count: int) -> tuple[Any, int]:
        idle = self._idle
        envs = [idle.pop() if idle else self._new() for _ in range(min(count, _MOST_ENVS))]
        lanes = SeparateEnvs(self, self.interface, envs)
        weakref.finalize(lanes, idle.extend, envs)
        return lanes, lanes.size

    def _new(self) -> Any:
        env = self._make()
        if any(env.unwrapped is other.unwrapped for other in self._made):
            raise SteadyError(
                f"The function that makes {self.spec.name} gave an environment that it had "
                "given before. Have it make a new one each time, or pass one environment."
            )
        self._made.append(env)
        return env


def problem_of(
    source: Any, objective: Objective | None, hidden_state: bool, options: dict[str, Any]
) -> Any:
    """See `from_gymnasium`."""
    if options and not isinstance(source, str):
        raise SteadyError(f"Options such as {next(iter(options))} go with an environment's id.")
    make: Any = partial(_make, source, options) if isinstance(source, str) else source
    env = make() if callable(make) else source
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise SteadyError(f"Expected a Gymnasium environment or its id, not {env!r}.")
    limit = time_limit(env)
    objective = objective or (Episodic(limit) if limit else _ASSUMED)
    if isinstance(env, VectorEnv):
        require_true_resets(env)
        return GymEnvironment(env, objective, hidden_state)
    if not hidden_state and (model := tabular_model(env, objective, limit)):
        return model
    # A function that hands out one environment again and again gives no more than one lane.
    second: Any = make() if callable(make) else env
    if second.unwrapped is not env.unwrapped:
        return GymFactory(make, [env, second], objective, hidden_state)
    return GymEnvironment(env, objective, hidden_state)


def _make(name: str, options: dict[str, Any]) -> gymnasium.Env:
    try:
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, TypeError, ModuleNotFoundError) as error:
        raise SteadyError(f"Gymnasium cannot make {name!r}: {error}") from None


def _close(envs: list[Any]) -> None:
    for env in envs:
        env.close()
