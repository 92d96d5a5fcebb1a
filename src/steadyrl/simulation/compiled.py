"""A JAX model: traced once, then run inside compiled loops or in compiled batches."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import fitting, in_fixed_sizes, is_traced, padded, select
from ..errors import SteadyError
from ..layout import Layout, Rows
from ..model import Model, with_fields
from ..policy import Observer, View
from ..spaces import Space
from ..spec import ModelSpec, as_outcomes, as_step, metric_names, provides
from . import typed
from .environment import Steps
from .noise import Seeds, as_key, outside_noise
from .simulator import Simulator
from .tracing import Traced

# `branch` runs so many seeds on so many pairs at once. Noise that ignores the state is drawn once.
# The second shape is for very many seeds.
_TILE, _LONG_TILE = (32, 128), (2048, 32)
_LISTED_PAIRS = 512
# Nominal seconds that a compiled rollout spends on a step, besides the model's and the policy's.
_LOOP_SECONDS = 1e-8
_SEED = np.zeros(2, np.uint32)
_STATIC = {"static": True}


@dataclass(frozen=True)
class _Source:
    """The user's own model, for pickling and for its NumPy methods. No program depends on it."""

    model: Any = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class CompiledObserver(Observer):
    """A method is None where the model leaves it at its default."""

    describe: Traced | None
    permit: Traced | None
    reward: Traced | None  # of a step from an observation, if that is the state
    spec: ModelSpec = field(metadata=_STATIC)
    layout: Layout = field(metadata=_STATIC)
    source: _Source = field(metadata=_STATIC)

    traceable = True

    @property
    def model(self) -> Model:
        return self.source.model

    def __reduce__(self) -> tuple[Any, ...]:
        return _observer_of, (self.model,)

    def features(self, observations: Any) -> Any:
        if not isinstance(observations, np.ndarray):
            return jax.vmap(self.describe or typed.flattened)(observations)
        if self.describe is None:
            return observations
        return self._apply(self.describe, observations).astype(float)

    def allowed(self, observations: Any) -> Any:
        traced = not isinstance(observations, np.ndarray)
        if self.permit is None:
            return _unlimited(self.spec.actions, observations, jnp if traced else np)
        if traced:
            return jax.vmap(self.permit)(observations)
        return self._apply(self.permit, observations)

    def stop_rewards(self, view: View, stops: np.ndarray) -> Any:
        states, allowed = self.batch(view.observations), view.allowed & stops
        if not isinstance(view.observations, np.ndarray):
            return _stop_rewards(self, (states, allowed))
        if not allowed.any():
            return np.full(allowed.shape, -np.inf)
        return in_fixed_sizes(partial(_stop_rewards, self), (states, allowed)).astype(float)

    def view(self, observations: Any, allowed: Any = None) -> View:
        if isinstance(observations, np.ndarray):
            return super().view(observations, allowed)
        with jax.enable_x64():
            rows = jax.vmap(typed.flattened)(observations)
        allowed = self.allowed(observations) if allowed is None else allowed
        return View(rows, self.features(observations), allowed)  # type: ignore[arg-type]

    def read(self, observations: Any) -> View:
        layout = self.layout
        if is_traced(observations):
            return self.view(jax.tree.map(_cast_batch, observations, layout.example))
        # Round to the model's precision, so that 0.1 finds the state that float32 calls 0.1.
        return self.view(layout.pack(self.batch(layout.read(observations))))

    def _apply(self, method: Traced, rows: Rows) -> np.ndarray:
        """One row is not padded, since a controller waits for it."""
        batch = self.batch(rows)
        return np.array(_batched(method, (batch,))) if len(rows) == 1 else _on_host(method, batch)

    def batch(self, rows: Rows) -> Any:
        """Observations in the types that the model was traced for."""
        with np.errstate(invalid="ignore"):
            batch = self.layout.unpack(rows)
        pairs = zip(jax.tree.leaves(batch), jax.tree.leaves(self.layout.example), strict=True)
        for given, wanted in pairs:
            if given.dtype != wanted.dtype:
                with np.errstate(invalid="ignore"):
                    misfit = given[given.astype(wanted.dtype) != given][0]
                raise SteadyError(
                    f"An observation has {misfit:g} where {self.spec.name} keeps {wanted.dtype}. "
                    "If fractions are meant, start from floats in `reset`."
                )
        return batch


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TracedEnv:
    """A model's `VectorEnv` inside a trace."""

    start: Traced
    move: Traced
    see: Traced | None
    permit: Traced | None
    space: Space = field(metadata=_STATIC)

    def reset(self, seeds: Seeds) -> Any:
        return jax.vmap(self.start)(seeds)

    def restart(self, ended: Any, seeds: Seeds, states: Any) -> Any:
        return select(ended, self.reset(seeds), states)

    def observe(self, states: Any) -> Any:
        return jax.vmap(self.see)(states) if self.see else states

    def allowed(self, states: Any, observations: Any) -> Any:
        if self.permit is None:
            return _unlimited(self.space, states, jnp)
        return jax.vmap(self.permit)(observations)

    def step(self, seeds: Seeds, states: Any, actions: Any) -> Steps:
        wanted = self.move.program.jaxpr.in_avals[-1]
        return jax.vmap(self.move)(seeds, states, _cast_batch(actions, wanted))


class CompiledSimulator(Simulator):
    """Runs a `Model` in the precision that the user wrote it in."""

    speed = 1e7

    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, ModelSpec.of(model)
        self._model = jax.tree.map(_on_device, with_fields(model))
        self._action = self.spec.actions.example()
        state, start, move = self._dynamics()
        seen, see = state, None
        if self.spec.observes:
            see, shapes = self._trace(typed.observe, state)
            seen = typed.zeros(shapes)
        describe, permit = (
            self._trace(method, seen)[0] if provides(model, name) else None
            for name, method in (
                ("features", typed.features),
                ("allowed", partial(typed.allowed, self.spec)),
            )
        )
        self.layout = Layout(state)
        self.traced = TracedEnv(start, move, see, permit, self.spec.actions)
        reward = None if see else move
        self.observer = CompiledObserver(
            describe, permit, reward, self.spec, Layout(seen), _Source(model)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    @property
    def cost(self) -> float:
        return _LOOP_SECONDS + self.traced.move.program.seconds

    @property
    def metric_names(self) -> tuple[str, ...]:
        return self._metric_names

    def fingerprint(self) -> bytes:
        parts = [self.traced, self.observer]
        parts += [self._outcomes] if self.spec.has_outcomes else []
        parts += [self._sampler] if self.spec.has_sampler else []
        methods = jax.tree.leaves(parts, lambda part: isinstance(part, Traced))
        starts = self.raw_starts() if self.spec.has_starts else ()
        if any(method.program.opaque for method in methods):
            return b""
        digests = [method.fingerprint() for method in methods] + [part.tobytes() for part in starts]
        return hashlib.sha256(b"".join(digests)).digest()

    def raw_draw(self, method: str, seeds: Seeds) -> Rows:
        draw = self.traced.start if method == "reset" else self._sampler
        size = fitting(_LISTED_PAIRS, self.layout.width)
        return self.layout.pack(in_fixed_sizes(partial(_batched, draw), (seeds,), size))

    def reset_draws_noise(self) -> bool:
        return self.traced.start.reads_first_argument()

    def step_draws_noise(self) -> bool:
        return self.traced.move.reads_first_argument()

    def raw_starts(self) -> tuple[Rows, np.ndarray]:
        states, probabilities = self._model.starts()
        return self.layout.read(states), np.asarray(probabilities, float)

    def raw_step(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        return self._packed(_on_host(self.traced.move, seeds, *self._pairs(states, actions)))

    def raw_branch(self, seeds: Seeds, states: Rows, actions: np.ndarray) -> Steps:
        length, size = _LONG_TILE if len(seeds) >= 2 * _LONG_TILE[0] else _TILE
        pairs, size = self._pairs(states, actions), fitting(size, length * self.layout.width)
        tiles = [
            in_fixed_sizes(
                partial(_branch, self.traced.move, padded(seeds, at, length)), pairs, size
            )
            for at in range(0, len(seeds), length)
        ]
        steps = jax.tree.map(lambda *parts: np.concatenate(parts, 1)[:, : len(seeds)], *tiles)
        return self._packed(steps)

    def raw_outcomes(self, states: Rows, actions: np.ndarray) -> tuple[Steps, np.ndarray]:
        listing, pairs = partial(_batched, self._outcomes), self._pairs(states, actions)
        steps, probabilities = in_fixed_sizes(listing, pairs, _LISTED_PAIRS)
        return self._packed(steps), probabilities.astype(float)

    def raw_observe(self, states: Rows) -> Rows:
        return self.observer.layout.pack(_on_host(self.traced.see, self.layout.unpack(states)))

    @cached_property
    def _outcomes(self) -> Traced:
        return self._trace(self._listed_steps, self.layout.example, self._action)[0]

    @cached_property
    def _sampler(self) -> Traced:
        return self._trace(partial(typed.draw, "sample_state", self.layout.example), _SEED)[0]

    def _dynamics(self) -> tuple[Any, Traced, Traced]:
        """A state of zeros, in types wide enough for both `reset` and `step`; and those two."""
        with typed.explaining_control_flow(self.model):
            state = typed.zeros(jax.eval_shape(lambda seed: self._model.reset(as_key(seed)), _SEED))
        # A type can rise from Boolean to integer to float, and a change can take steps to spread.
        while True:
            move, after = self._trace(self._one_step, _SEED, state, self._action)
            if Layout(wider := typed.zeros(after.states)) == Layout(state):
                return state, self._trace(partial(typed.draw, "reset", state), _SEED)[0], move
            state = wider

    def _trace(self, method: Callable[..., Any], *examples: Any) -> tuple[Traced, Any]:
        seeded = examples[0] is _SEED
        trace = partial(Traced.of, partial(method, self._model), *examples, seeded=seeded)
        with typed.explaining_control_flow(self.model):
            # The first trace may fill a cache, or import what draws a number once.
            first, _ = trace()
            noise = outside_noise(self.model)
            second, shapes = trace()
        if outside_noise(self.model) != noise or first.fingerprint() != second.fingerprint():
            raise SteadyError(
                f"{self.spec.name} draws random numbers outside JAX, or counts its calls, and "
                "compiling would freeze them at one value. Draw from the key, as in "
                "jax.random.poisson(key, 5), or subclass steadyrl.NumpyModel and draw from its rng."
            )
        return second, shapes

    def _pairs(self, states: Rows, actions: np.ndarray) -> tuple[Any, np.ndarray]:
        shaped = actions.reshape(len(actions), *self._action.shape)
        return self.layout.unpack(states), shaped.astype(self._action.dtype)

    def _packed(self, steps: Steps) -> Steps:
        states, rewards, terminated, truncated, durations, metrics = steps
        states = self.layout.pack(states, rewards.ndim)
        numbers = durations.astype(float), metrics.astype(float)
        return Steps(states, rewards.astype(float), terminated, truncated, *numbers)

    def _one_step(self, model: Model, seed: jax.Array, state: Any, action: jax.Array) -> Steps:
        step = as_step(model, model.step(as_key(seed), state, self.spec.actions.structured(action)))
        self._metric_names = metric_names(model, step)
        self.timed = not (isinstance(step.duration, Real) and step.duration == 1)
        numbers = typed.numbers(step)
        if any(jnp.size(part) != 1 for part in numbers):
            raise SteadyError(
                f"{self.spec.name}.step must return a single reward, and single flags, duration "
                f"and metrics, but their shapes are {list(map(jnp.shape, numbers))}. Sum "
                "the reward's parts."
            )
        typed.require_same_shape(model, state, step.state, "step")
        after = jax.tree.map(lambda a, b: jnp.asarray(a, jnp.result_type(a, b)), step.state, state)
        return typed.steps(after, [jnp.asarray(part).reshape(()) for part in numbers])

    def _listed_steps(self, model: Any, state: Any, action: jax.Array) -> tuple[Steps, jax.Array]:
        listed = model.outcomes(state, self.spec.actions.structured(action))
        step, probabilities = as_outcomes(model, listed)
        shape = jnp.shape(probabilities := jnp.asarray(probabilities, float))
        shapes = [jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(step.state)]
        shapes += [jnp.shape(part) or shape for part in typed.numbers(step)]
        if set(shapes) != {shape}:
            raise SteadyError(
                f"{self.spec.name}.outcomes must return (Step, probabilities), with one row of "
                f"states and rewards for each of the probabilities, of shape {shape}."
            )
        untimed = self.timed and isinstance(step.duration, Real) and step.duration == 1
        if untimed or metric_names(model, step) != self.metric_names:
            raise SteadyError(
                f"{self.spec.name}.outcomes must give the duration and metrics that `step` does."
            )
        after = jax.vmap(lambda one: typed.cast_like(model, one, state, "outcomes"))(step.state)
        return typed.steps(
            after, [jnp.broadcast_to(n, shape) for n in typed.numbers(step)]
        ), probabilities


def _observer_of(model: Model) -> Observer:
    return CompiledSimulator(model).observer


def _on_host(function: Any, *batches: Any) -> Any:
    return in_fixed_sizes(partial(_batched, function), batches)


@jax.jit
def _batched(function: Traced, batches: tuple[Any, ...]) -> Any:
    return jax.vmap(function)(*batches)


@jax.jit
def _branch(move: Traced, seeds: Seeds, pairs: tuple[Any, Any]) -> Steps:
    return jax.vmap(jax.vmap(move, (0, None, None)), (None, 0, 0))(seeds, *pairs)


@jax.jit
def _stop_rewards(observer: Any, batch: tuple[Any, Any]) -> jax.Array:
    states, allowed = batch
    actions = jnp.arange(allowed.shape[1], dtype=observer.reward.program.jaxpr.in_avals[-1].dtype)
    each = jax.vmap(jax.vmap(observer.reward, (None, None, 0)), (None, 0, None))
    return jnp.where(allowed, each(_SEED, states, actions).rewards, -jnp.inf)


def _unlimited(space: Space, batch: Any, xp: Any) -> Any:
    return xp.tile(space.unlimited, (len(jax.tree.leaves(batch)[0]), 1))


def _cast_batch(batch: Any, example: Any) -> jax.Array:
    return jnp.asarray(batch, example.dtype).reshape(len(batch), *example.shape)


def _on_device(leaf: Any) -> Any:
    """A NumPy array can then be indexed by a traced one. A NumPy scalar may give a shape."""
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc":
        return jax.device_put(leaf)
    return leaf.item() if isinstance(leaf, np.generic) else leaf
