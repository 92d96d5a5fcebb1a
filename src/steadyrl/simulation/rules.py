"""A user's plain function of one observation, as a policy."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import SteadyError
from ..policy import Policy, View
from .compiled import CompiledSimulator, in_fixed_sizes
from .environment import Environment

# A rule is compiled once it has agreed with its compiled form on this many observations, so
# that one which draws its own random numbers, or keeps count, stays in Python.
_AGREEMENTS = 256


class Rule(Policy):
    """Calls `function(observation)`, or `function(observation, time)` if it has that parameter."""

    def __init__(self, environment: Environment, function: Callable[..., Any]) -> None:
        self.observer = self._world = environment
        timed = "time" in inspect.signature(function).parameters or _required(function) == 2
        if "time" in inspect.signature(function).parameters:
            self._call = lambda observation, time: function(observation, time=time)
        else:
            self._call = function if timed else lambda observation, _: function(observation)
        self._compiled = None
        if isinstance(environment, CompiledSimulator):
            one = lambda time, observation: jnp.asarray(self._call(observation, time))  # noqa: E731
            self._compiled = jax.jit(jax.vmap(one, (None, 0)))
        self._agreed = 0

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self._try_compiled(view, time)
        if actions is None or self._agreed < _AGREEMENTS:
            items = self._world.observation_layout.items(view.observations)
            if isinstance(self._world, CompiledSimulator) and actions is not None:
                items = map(jax.device_put, items)
            guess, actions = actions, np.array([self._call(item, time) for item in items])
            if guess is None or not np.allclose(guess, actions):
                self._compiled = None
            self._agreed += len(actions)
        return self._checked(view, actions), memory

    def _try_compiled(self, view: View, time: int | None) -> np.ndarray | None:
        if self._compiled is None:
            return None
        batch = self._world.observation_layout.unpack(view.observations)
        try:
            return in_fixed_sizes(partial(self._compiled, time), batch)
        except Exception:  # Python runs it next, and raises again if the fault is the rule's.
            return None

    def _checked(self, view: View, actions: np.ndarray) -> np.ndarray:
        spec, count = self._world.spec, len(actions)
        low, high = spec.action_bounds or (np.array(0), np.array(spec.num_actions - 1))
        if actions.dtype.kind not in "biuf" or actions.size != count * low.size:
            raise SteadyError(f"The policy must return one action, but gave {actions[0]!r}.")
        actions = actions.reshape(count, *low.shape)
        inside = ((low <= actions) & (actions <= high)).reshape(count, -1).all(1)
        if spec.action_bounds is not None:
            self._require(
                np.all(np.isfinite(actions).reshape(count, -1), axis=1), view, actions, "finite"
            )
            return np.clip(actions, low, high)
        self._require(inside & (actions % 1 == 0), view, actions, f"an index from 0 to {high}")
        actions = actions.astype(int)
        self._require(view.allowed[np.arange(count), actions], view, actions, "allowed there")
        return actions

    def _require(self, fine: np.ndarray, view: View, actions: np.ndarray, wanted: str) -> None:
        if not fine.all():
            row = np.argmin(fine)
            shown = self._world.observation_layout.show(view.observations[row])
            raise SteadyError(
                f"The policy chose action {actions[row]} at {shown}, which is not {wanted}."
            )


def _required(function: Callable[..., Any]) -> int:
    """The number of positional arguments that a function cannot do without."""
    return sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        for p in inspect.signature(function).parameters.values()
    )


def as_policy(environment: Environment, policy: Any) -> Policy:
    """`policy` itself if it fits the world, or a `Rule` for a plain function."""
    if not isinstance(policy, Policy):
        if not callable(policy):
            raise SteadyError(
                "A policy is a result's `.policy` or a function of one observation, not "
                f"{type(policy).__name__}."
            )
        return Rule(environment, policy)
    wanted, found = _interface(environment), _interface(policy.observer)
    if wanted != found:
        raise SteadyError(
            f"This policy is for {policy.observer.spec.name}, with {found}, and does not fit "
            f"{environment.spec.name}, with {wanted}."
        )
    return policy


def _interface(environment: Any) -> str:
    actions = environment.spec.num_actions or "continuous"
    return f"{actions} actions and observations of {environment.observation_layout.width} numbers"
