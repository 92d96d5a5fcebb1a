"""The three ways in which Gymnasium environments say which actions are allowed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv

from ...errors import SteadyError
from ...spaces import Choice
from .wrappers import BuiltInVectorEnv, infos_of, layers

MASK_KEY = "action_mask"  # in `info`, or in a `Dict` observation
_METHOD = "action_masks"  # as sb3-contrib calls it


class Masks:
    """Reads an environment's masks. Where it has several, an action must be allowed by all.

    To see whether `info` has one, the environment is reset.
    """

    def __init__(self, env: Env | VectorEnv, observations: spaces.Space, actions: Any) -> None:
        self._actions = actions
        self._maskable = any(isinstance(part, Choice) for part in actions.leaves())
        observed = isinstance(observations, spaces.Dict) and MASK_KEY in observations.spaces
        self.in_observation = self._maskable and observed
        self._by_method, self._in_info = self._maskable and _has_method(env), False
        if self._maskable and not (self.in_observation or self._by_method):
            self._in_info = any(MASK_KEY in info for info in infos_of(env, env.reset()[1]))
        self.separate = (self._by_method or self._in_info) and not self.in_observation
        if (self.separate or self.in_observation) and not isinstance(actions, Choice):
            raise SteadyError(
                "Masks are read for Discrete, MultiDiscrete and MultiBinary actions, but not for a "
                "Tuple or a Dict. Write the environment as a NumpyModel, with `allowed`."
            )
        self._everything = actions.unlimited

    def of(self, env: Env, observation: Any, info: dict[str, Any]) -> np.ndarray:
        """The mask of an environment that has just given this observation and `info`."""
        return self._joined(observation, info, _ask(env) if self._by_method else None)

    def of_vector(
        self, env: VectorEnv, latest: Sequence[tuple[Any, dict[str, Any]] | None]
    ) -> np.ndarray:
        """`of` for each sub-environment. One whose episode is over has None, and allows all."""
        asked = _ask(env) if self._by_method else [None] * env.num_envs
        if len(asked) != env.num_envs:
            raise SteadyError(f"{_METHOD}() must give a mask for each of {env.num_envs} lanes.")
        pairs = zip(latest, asked, strict=True)
        return np.array(
            [self._joined(*now, own) if now else self._everything for now, own in pairs]
        )

    def _joined(self, observation: Any, info: dict[str, Any], asked: Any) -> np.ndarray:
        given = [asked] * self._by_method
        if self.in_observation:
            given.append(observation[MASK_KEY])
        if self._maskable and not given and (MASK_KEY in info) != self._in_info:
            raise SteadyError(
                f'The environment gives info["{MASK_KEY}"] only at times, so a forbidden action '
                "might be taken. Give it in `reset` and in every `step` that does not end the "
                f"episode, or add a method {_METHOD}()."
            )
        if self._maskable and MASK_KEY in info:
            given.append(info[MASK_KEY])
        allowed = self._everything
        for mask in given:
            allowed = allowed & self._actions.mask(mask)[0]
        return allowed


def _has_method(env: Env | VectorEnv) -> bool:
    if any(hasattr(layer, _METHOD) for layer in layers(env)):
        return True
    base = env.unwrapped
    return isinstance(base, BuiltInVectorEnv) and any(base.call("has_wrapper_attr", _METHOD))


def _ask(env: Any) -> Any:
    """The answer of the outermost layer that has the method, or else of the sub-environments."""
    for layer in layers(env):
        if (method := getattr(layer, _METHOD, None)) is not None:
            return method() if callable(method) else method
    return env.unwrapped.call(_METHOD)
