"""A gymnax environment as a `Model`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import SteadyError
from ..extras import needs_extra
from ..model import Model, Step
from ..objectives import Episodic, Objective

_NO_LIMIT = 2**31 - 1  # gymnax counts steps in 32 bits


class Gymnax(Model):
    """The state is the environment's own state and its observation, which may be noisy."""

    env: Any
    params: Any
    objective: Objective
    hidden_state: bool

    @property
    def num_actions(self) -> int | None:
        return getattr(self.env.action_space(self.params), "n", None)

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        space = self.env.action_space(self.params)
        if not hasattr(space, "low"):
            return None
        return np.broadcast_to(space.low, space.shape), np.broadcast_to(space.high, space.shape)

    def reset(self, key: PRNGKeyArray) -> tuple[Any, Any]:
        reset = self.env.reset if _overrides(self.env, "reset") else self.env.reset_env
        observation, state = reset(key, self.params)
        return state, observation

    def step(self, key: PRNGKeyArray, state: tuple[Any, Any], action: Array) -> Step:
        if not _overrides(self.env, "step"):
            # Unlike `step`, `step_env` does not reset, so a truncation keeps its true last state.
            seen, after, reward, ended, _ = self.env.step_env(key, state[0], action, self.params)
            truncated = self.env.is_truncated(after, self.params)
            return Step((after, seen), jnp.squeeze(reward), ended, truncated)
        step = self._outer_step(key, state, action, self.params)
        # At the time limit `step` has reset. The true last state is where it goes without one.
        unlimited = self.params.replace(max_steps_in_episode=_NO_LIMIT)
        last = self._outer_step(key, state, action, unlimited).state
        return step._replace(
            state=jax.tree.map(partial(jnp.where, step.truncated), last, step.state)
        )

    def observe(self, state: tuple[Any, Any]) -> Any:
        return state[1]

    def _outer_step(
        self, key: PRNGKeyArray, state: tuple[Any, Any], action: Array, params: Any
    ) -> Step:
        match self.env.step(key, state[0], action, params):
            case seen, after, reward, terminated, truncated, _:
                return Step((after, seen), jnp.squeeze(reward), terminated, truncated)
        raise SteadyError(
            f"{type(self.env).__name__}.step must return (observation, state, reward, terminated, "
            "truncated, info), as in gymnax 1.1. Update it, or leave that wrapper out."
        )


def _overrides(env: Any, method: str) -> bool:
    """Whether a wrapper or a subclass has put its own method in the place of gymnax's."""
    from gymnax.environments import environment  # pyright: ignore[reportMissingImports]

    own = getattr(getattr(env, method), "__func__", None)
    return own is not getattr(environment.Environment, method)


def from_gymnax(
    env: Any,
    params: Any = None,
    *,
    objective: Objective | None = None,
    hidden_state: bool = False,
    **changes: Any,
) -> Gymnax:
    """A gymnax environment, or the id of one, as a model for `plan`, `learn` and `evaluate`.

    Args:
        params: by default, the environment's default parameters.
        objective: by default, the total reward of an episode.
        hidden_state: whether observations leave something out, so that a policy needs memory.
        changes: new values for fields of `params`.

    Returns:
        A `Model`.

    >>> model = sr.from_gymnax("MountainCar-v0")
    >>> sr.evaluate(model, lambda observation: 1, steps=1000).mean
    -200.0
    """
    if isinstance(env, str):
        env = _make(env)
    if not hasattr(env, "is_truncated"):
        raise SteadyError(f"Expected an environment of gymnax 1.1 or later, or its id: {env!r}.")
    params = env.default_params if params is None else params
    if unknown := changes.keys() - vars(params).keys():
        raise SteadyError(f"{env.name} has no {min(unknown)}. It has {', '.join(vars(params))}.")
    params = params.replace(**changes) if changes else params
    objective = objective or Episodic(int(params.max_steps_in_episode))
    return Gymnax(env, params, objective, hidden_state)


def _make(name: str) -> Any:
    with needs_extra("gymnax"):
        import gymnax  # pyright: ignore[reportMissingImports]
    try:
        return gymnax.make(name)[0]
    except ValueError as error:
        raise SteadyError(f"gymnax cannot make {name!r}: {error}") from None
