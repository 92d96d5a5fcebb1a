"""A JAX model's methods for one state, checked, and with results of fixed types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import SteadyError
from ..model import Model, Step
from ..spec import ModelSpec, as_limits
from .environment import Steps
from .noise import as_key

_NEEDS_CONCRETE_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


def draw(method: str, like: Any, model: Any, seed: jax.Array) -> Any:
    return cast_like(model, getattr(model, method)(as_key(seed)), like, method)


def numbers(step: Step) -> list[Any]:
    return [*step[1:-1], *(value for _, value in sorted((step.metrics or {}).items()))]


def steps(states: Any, parts: list[Any]) -> Steps:
    reward, terminated, truncated, duration, *metrics = parts
    joined: Any = jnp.stack(metrics, -1, dtype=float) if metrics else jnp.zeros((*reward.shape, 0))
    flags = terminated.astype(bool), truncated.astype(bool)
    return Steps(states, reward.astype(float), *flags, duration.astype(float), joined)


def observe(model: Any, state: Any) -> Any:
    return jax.tree.map(jnp.asarray, model.observe(state))


def features(model: Any, observation: Any) -> jax.Array:
    return flattened(model.features(observation))


def allowed(spec: ModelSpec, model: Any, observation: Any) -> jax.Array:
    return as_limits(spec, [model.allowed(observation)], jnp)[0]


def flattened(tree: Any) -> jax.Array:
    return jnp.concatenate(
        [jnp.asarray(leaf).ravel().astype(float) for leaf in jax.tree.leaves(tree)]
    )


def zeros(shapes: Any) -> Any:
    if any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(shapes)):
        raise SteadyError("A state must not hold a random key: every step is given a fresh one.")
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def cast_like(model: Model, state: Any, like: Any, method: str) -> Any:
    require_same_shape(model, like, state, method)
    return jax.tree.map(lambda leaf, wanted: jnp.asarray(leaf, wanted.dtype), state, like)


def require_same_shape(model: Model, before: Any, after: Any, method: str) -> None:
    old, new = (jax.tree.map(lambda leaf: str(np.shape(leaf)), tree) for tree in (before, after))
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise SteadyError(
            f"In {type(model).__name__}, a state changes shape: `reset` gives a state of shape "
            f"{old}, but `{method}` gives {new}, whatever the action. Keep one structure and shape."
        )


@contextmanager
def explaining_control_flow(model: Model) -> Iterator[None]:
    try:
        yield
    except _NEEDS_CONCRETE_VALUES as error:
        raise SteadyError(
            f"{type(model).__name__} uses Python control flow, NumPy or a Python number where JAX "
            "needs an array (such as `if state > 0`). Use jnp.where and jax.numpy, or subclass "
            "steadyrl.NumpyModel, which runs plain Python."
        ) from error
