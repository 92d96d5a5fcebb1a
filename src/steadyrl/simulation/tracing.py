"""A JAX model as compiled code sees it: one state type, and steps of fixed types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import SteadyError
from ..model import Model, Step
from ..spec import ModelSpec, as_step

_NEEDS_CONCRETE_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
# A type can rise from Boolean to integer to float, and a change can take a step to spread.
_PROMOTIONS = 4


@contextmanager
def explain_tracing(model: Model) -> Iterator[None]:
    """Turn JAX's complaint about Python control flow into a short message."""
    try:
        yield
    except _NEEDS_CONCRETE_VALUES as error:
        raise SteadyError(
            f"{type(model).__name__} uses Python control flow, NumPy or a Python number where JAX "
            "needs an array (such as `if state > 0`). Use jnp.where and jax.numpy, or subclass "
            "steadyrl.NumpyModel, which runs plain Python."
        ) from error


def example_action(spec: ModelSpec) -> np.ndarray:
    """An action of the shape and type that `step` is given."""
    if spec.action_bounds is None:
        return np.zeros((), jnp.result_type(int))
    return spec.action_bounds[0].astype(jnp.result_type(float))


def example_state(model: Model) -> Any:
    """Zeros shaped like a state, in types wide enough for both `reset` and `step`."""
    key, action = jax.random.key(0), example_action(ModelSpec.of(model))
    with explain_tracing(model):
        state = zeros_of(jax.eval_shape(lambda key: model.reset(key), key))
        for _ in range(_PROMOTIONS):
            after = jax.eval_shape(
                lambda *given: as_step(model, model.step(*given)).state, key, state, action
            )
            _require_same_shape(model, state, after, "step")
            wider = jax.tree.map(lambda a, b: a.astype(jnp.result_type(a, b)), state, after)
            if jax.tree.all(jax.tree.map(lambda a, b: a.dtype == b.dtype, state, wider)):
                break
            state = wider
    return state


def zeros_of(shapes: Any) -> Any:
    """NumPy zeros for the result of `jax.eval_shape`."""
    if any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(shapes)):
        raise SteadyError("A state must not hold a random key: every step is given a fresh one.")
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def cast_like(model: Model, state: Any, like: Any, method: str) -> Any:
    """A state from one of the model's methods, in the types of `like`."""
    _require_same_shape(model, like, state, method)
    return jax.tree.map(lambda leaf, wanted: jnp.asarray(leaf, wanted.dtype), state, like)


def typed_step(model: Model, key: PRNGKeyArray, state: Any, action: Array) -> Step:
    """`model.step`, with a next state in the types of `state` and scalar arrays for the rest."""
    after, *rest = as_step(model, model.step(key, state, action))
    if any(jnp.size(part) != 1 for part in rest):
        raise SteadyError(
            f"{type(model).__name__}.step must return a single reward and single flags, but their "
            f"shapes are {[jnp.shape(part) for part in rest]}. Sum the reward's parts."
        )
    types = (float, bool, bool)
    scalars = (jnp.asarray(part, kind).reshape(()) for part, kind in zip(rest, types, strict=True))
    return Step(cast_like(model, after, state, "step"), *scalars)


def _require_same_shape(model: Model, before: Any, after: Any, method: str) -> None:
    old, new = (jax.tree.map(lambda leaf: str(np.shape(leaf)), tree) for tree in (before, after))
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise SteadyError(
            f"In {type(model).__name__}, a state changes shape: `reset` gives a state of shape "
            f"{old}, but `{method}` gives {new}, whatever the action. Keep one structure and shape."
        )
