"""The simulator of a JAX model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import spec
from ..errors import SteadyError
from ..model import Model, Step
from ..policy import View
from ..spec import ModelSpec
from .layout import Layout, Rows
from .simulator import Seeds, Simulator, Steps
from .splitting import Fixed, Split
from .tracing import cast_like, example_action, explain_tracing, typed_step, zeros_of

# Every call has one of these sizes, so that a function compiles at most twice. The small one
# costs little more than a call's overhead; the large one still fits a CPU's cache.
_SMALL, _LARGE = 512, 8192
# `branch` runs this many seeds at once. Noise that ignores the state is drawn once for each.
_SEEDS = 32


class CompiledSimulator(Simulator):
    """Runs a `Model` in compiled batches, in the precision that the user wrote it in."""

    speed = 1e7

    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, ModelSpec.of(model)
        self._arrays, self._fixed, example = Split.of(model)
        self._action = example_action(self.spec)
        self.layout = self.observation_layout = Layout(example)
        if self.spec.observes:
            seen = jax.eval_shape(partial(_observe, self._fixed.join(self._arrays)), example)
            self.observation_layout = Layout(zeros_of(seen))
        self._plain = not any(spec.provides(model, name) for name in ("features", "allowed"))

    def __reduce__(self) -> tuple:
        # A policy is pickled with its simulator, and Equinox's tree structures do not survive that.
        return type(self), (self.model,)

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        kernel = {"reset": _reset, "sample_state": _sample_state}[method]
        return self.layout.pack(self._run(kernel, [_key_data(seeds)], self.layout.example))

    def reset_draws_noise(self) -> bool:
        trace = jax.make_jaxpr(lambda key, arrays: self._fixed.join(arrays).reset(key))
        program = trace(jax.random.key(0), self._arrays).jaxpr
        return any(used is program.invars[0] for step in program.eqns for used in step.invars)

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        states, probabilities = self.model.starts()  # type: ignore[attr-defined]
        return self.layout.read(states), np.asarray(probabilities, float)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return self._packed(self._run(_step, [_key_data(seeds), *self._pairs(states, actions)]))

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        pairs = self._pairs(states, actions)
        tiles = [
            self._run(_branch, pairs, _padded(_key_data(seeds), start, _SEEDS), size=_SMALL // 4)
            for start in range(0, len(seeds), _SEEDS)
        ]
        steps = jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, : len(seeds)], *tiles)
        return self._packed(steps)

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        steps, probabilities = self._run(_outcomes, self._pairs(states, actions), size=_SMALL)
        return self._packed(steps), probabilities.astype(float)

    def raw_observe(self, states: Rows) -> Rows:
        return self.observation_layout.pack(self._run(_observe, [self.layout.unpack(states)]))

    def describe(self, observations: Rows) -> tuple[np.ndarray, np.ndarray]:
        if self._plain:
            return observations, np.ones((len(observations), self.spec.num_actions), bool)
        features, allowed = self._run(_describe, [self.observation_layout.unpack(observations)])
        return features.astype(float), allowed

    def read(self, observations: Any) -> View:
        # Round to the model's precision, so that 0.1 finds the state that float32 calls 0.1.
        layout = self.observation_layout
        return self.look(layout.pack(layout.unpack(layout.read(observations))))

    def _pairs(self, states: Rows, actions: np.ndarray) -> list[Any]:
        return [self.layout.unpack(states), actions.astype(self._action.dtype)]

    def _packed(self, steps: Step) -> Steps:
        states = self.layout.pack(steps.state, steps.reward.ndim)
        return Steps(states, steps.reward.astype(float), steps.terminated, steps.truncated)

    def _run(self, kernel: Callable, batches: list[Any], *shared: Any, size: int = 0) -> Any:
        call = partial(_call, kernel, self._fixed, self._arrays, shared)
        with explain_tracing(self.model):
            return in_fixed_sizes(call, batches, size)


def in_fixed_sizes(function: Callable, batch: Any, size: int = 0) -> Any:
    """Apply a compiled function to a batch of any length, padding it to few shapes."""
    count = len(jax.tree.leaves(batch)[0])
    size = size or (_LARGE if count > 2 * _LARGE else _SMALL)
    results = [
        function(jax.tree.map(partial(_padded, start=start, size=size), batch))
        for start in range(0, max(count, 1), size)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _padded(array: np.ndarray, start: int, size: int) -> np.ndarray:
    """`size` rows from `start`. The last row is repeated, so the model only sees real inputs."""
    if not len(array):
        return np.zeros((size, *array.shape[1:]), array.dtype)
    if start + size <= len(array):
        return array[start : start + size]
    return array.take(np.arange(start, start + size), 0, mode="clip")


def _key_data(seeds: Seeds) -> np.ndarray:
    return np.ascontiguousarray(seeds).view(np.uint32).reshape(-1, 2)


def _key(data: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@partial(jax.jit, static_argnums=(0, 1))
def _call(kernel: Callable, fixed: Fixed, arrays: list, shared: tuple, batches: list) -> Any:
    """Batch a kernel. The model comes split, which is far quicker to dispatch than a module."""
    model = fixed.join(arrays)
    return jax.vmap(lambda *one: kernel(model, *one, *shared))(*batches)


def _reset(model: Any, key: jax.Array, like: Any) -> Any:
    return cast_like(model, model.reset(_key(key)), like, "reset")


def _sample_state(model: Any, key: jax.Array, like: Any) -> Any:
    return cast_like(model, model.sample_state(_key(key)), like, "sample_state")


def _step(model: Model, key: jax.Array, state: Any, action: jax.Array) -> Step:
    return typed_step(model, _key(key), state, action)


def _branch(model: Model, state: Any, action: jax.Array, keys: jax.Array) -> Step:
    return jax.vmap(lambda key: _step(model, key, state, action))(keys)


def _outcomes(model: Any, state: Any, action: jax.Array) -> tuple[Step, jax.Array]:
    (after, *rest), probabilities = spec.as_outcomes(model, model.outcomes(state, action))
    probabilities = jnp.asarray(probabilities, float)
    shapes = [jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(after)]
    shapes += [jnp.shape(part) or probabilities.shape for part in rest]
    if any(shape != probabilities.shape for shape in shapes):
        raise SteadyError(
            f"{type(model).__name__}.outcomes must return (Step, probabilities), with one row of "
            f"states and rewards for each of the probabilities, of shape {probabilities.shape}."
        )
    after = jax.vmap(lambda one: cast_like(model, one, state, "outcomes"))(after)
    kinds = zip(rest, (float, bool, bool), strict=True)
    rest = (jnp.broadcast_to(jnp.asarray(part, kind), probabilities.shape) for part, kind in kinds)
    return Step(after, *rest), probabilities


def _observe(model: Model, state: Any) -> Any:
    return spec.observe(model, state)


def _describe(model: Model, observation: Any) -> tuple[jax.Array, jax.Array]:
    return spec.features(model, observation), spec.allowed(model, observation)
