"""Policies that need no planning: a user's rule or subclass, checked; and random actions."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ..errors import SteadyError
from ..policy import Observer, Policy, View
from ..spaces import Space
from .environment import Environment
from .noise import generators, outside_noise
from .tracing import Traced

# A rule is compiled only if it gives one answer this many times, so that one which keeps count, or
# draws its own random numbers, stays in Python.
_REPEATS = 256
_RAISED = "The rule raised this"

# A policy, or a function of one observation.
PolicyLike = Policy | Callable[..., Any]


class ForbiddenActionError(SteadyError):
    """A user's policy gave something that is no action, or is not allowed."""


class Uniform(Policy, eqx.Module):
    """Takes any allowed action with the same probability. It reads no features."""

    space: Space = eqx.field(static=True)

    @property
    def traceable(self) -> bool:
        return True

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        return self.space.sample(view.allowed, rng), memory

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        return self.decide(View(observations, observations, allowed), memory, time, rng)


class Rule(Policy):
    """Calls `function(observation)`, or `function(observation, time)` if it has that parameter."""

    def __init__(
        self, observer: Observer, function: Callable[..., Any], traced: bool = True
    ) -> None:
        self.observer, self.function, self._call = observer, function, _with_time(function)
        self._traced = traced_rule(observer, lambda: function) if traced else None

    @property
    def cost(self) -> float:
        return self._traced.program.seconds if self._traced else 0.0

    def for_rollouts(self) -> Any:
        return self._traced and _TracedRule(self._traced, self.observer.spec.actions)

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        return self.decide(View(observations, observations, allowed), memory, time, rng)

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        items = self.observer.layout.items(view.observations)
        items = map(jax.device_put, items) if self._traced else items
        times = np.broadcast_to(0 if time is None else time, len(memory)).tolist()
        given = []
        try:
            given.extend(map(self._call, items, times))
        except Exception as error:
            seen = self.observer.layout.show(view.observations[len(given)])
            error.add_note(f"{_RAISED} at {seen}.")
            raise
        return _checked(self.observer, view, given, self.observer.spec.actions.gathered), memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _TracedRule:
    function: Traced
    space: Space = field(metadata={"static": True})

    def choose(self, memory: Any, observations: Any, allowed: Any, time: Any, rng: Any) -> Any:
        times = jnp.broadcast_to(jnp.int32(time), len(memory))
        actions = jax.vmap(self.function)(observations, times)
        return self.space.conform(actions, allowed), memory


class _Subclassed(Policy):
    """A user's own `Policy`, which reads the model that it is run on."""

    def __init__(self, observer: Observer, policy: Policy) -> None:
        self.observer, self._policy, self.stochastic = observer, policy, policy.stochastic

    @property
    def cost(self) -> float:
        return self._policy.cost

    def initial_memory(self, count: int = 1) -> np.ndarray:
        return np.asarray(self._policy.initial_memory(count), float)

    def decide(self, view: View, memory: Any, time: Any, rng: Any) -> tuple[Any, Any]:
        result = self._policy.decide(view, memory, time, rng and next(generators(rng.seeds[:1])))
        if not (isinstance(result, tuple) and np.shape(result[-1]) == memory.shape):
            raise SteadyError(
                f"{type(self._policy).__name__}.decide must return (actions, memory), with a "
                f"memory of the shape that it was given, {memory.shape}."
            )
        batch = partial(self.observer.spec.actions.flattened, count=len(memory))
        return _checked(self.observer, view, result[0], batch), np.asarray(result[1])


def as_policy(environment: Environment, policy: Any) -> Policy:
    """What to run for a user's policy or function, which must fit the model."""
    if not isinstance(policy, Policy):
        if not callable(policy):
            raise SteadyError(
                "A policy is a result's `.policy` or a function of one observation, not "
                f"{type(policy).__name__}."
            )
        return Rule(environment.observer, policy)
    if hasattr(policy, "observer"):
        _require_fit(policy.observer, environment.observer)
    ours = type(policy).__module__.partition(".")[0] == __name__.partition(".")[0]
    return policy if ours else _Subclassed(environment.observer, policy)


def is_users(policy: Policy) -> bool:
    """Whether `as_policy` made this of a user's own code."""
    return isinstance(policy, Rule | _Subclassed)


@contextmanager
def blaming_rule() -> Iterator[None]:
    """Turn a rule's own exception into an error that says where it was raised."""
    try:
        yield
    except Exception as error:
        notes = [note for note in getattr(error, "__notes__", ()) if note.startswith(_RAISED)]
        if not notes:
            raise
        raise SteadyError(notes[0].replace("this", repr(error), 1)) from error


def _require_fit(own: Observer, other: Observer) -> None:
    def described(observer: Observer) -> str:
        spec, layout = observer.spec, observer.layout
        parts = f" ({', '.join(layout.parts)})" if layout.parts else ""
        labels = f" {spec.actions.description()!s:.80}" * bool(spec.num_actions)
        observations = f"observations of {layout.width} numbers{parts}"
        return f"{spec.actions}{labels}, {observations} and {spec.objective}"

    parts, limit = (own.layout.parts, other.layout.parts), own.spec.objective.limit
    fits = other.spec.actions.includes(own.spec.actions) and own.layout.width == other.layout.width
    named_alike = not all(parts) or parts[0] == parts[1]
    in_time = not own.spec.objective.staged or (other.spec.objective.limit or np.inf) <= (
        limit or 0
    )
    if not (fits and named_alike and in_time):
        raise SteadyError(
            f"This policy is for {own.spec.name}, with {described(own)}. It does not fit "
            f"{other.spec.name}, with {described(other)}."
        )


def _with_time(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    parameters = inspect.signature(function).parameters
    if "time" in parameters:
        return lambda observation, time: function(observation, time=time)
    positional = (p for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD)
    if sum(p.default is p.empty for p in positional) == 2:
        return function
    return lambda observation, _: function(observation)


def traced_rule(observer: Observer, rule_of: Callable[..., Any], *parameters: Any) -> Traced | None:
    """`rule_of(*parameters)` as a program of an observation, a time and those, if it is pure."""
    if not observer.traceable:
        return None
    example, space, function = observer.layout.example, observer.spec.actions, rule_of(*parameters)

    def action(observation: Any, time: Any, *parameters: Any) -> Any:
        return space.flattened(_with_time(rule_of(*parameters))(observation, time), 1)[0]

    noise, call = outside_noise(function), _with_time(function)
    try:
        traced, _ = Traced.of(action, example, np.int32(0), *map(np.float32, parameters))
        example = jax.device_put(example)
        answers = space.gathered([call(example, 0) for _ in range(_REPEATS)])
    except Exception:  # Python runs it instead, and raises again if the fault is the rule's.
        return None
    repeats = np.array_equal(answers[1:], answers[:-1], True) and outside_noise(function) == noise
    return traced if repeats else None


def _checked(observer: Observer, view: View, given: Any, batch: Callable[[Any], Any]) -> np.ndarray:
    """The actions that a user's code gave, which `batch` turns into one array."""
    space = observer.spec.actions
    try:
        numbers = np.asarray(batch(given), float)
    except (TypeError, ValueError):
        raise SteadyError(
            f"The policy must give one action for each observation, {space.requirement}, but gave "
            f"{given!r:.200}."
        ) from None
    actions = space.conform(numbers, view.allowed)
    if not (permitted := space.permits(actions, view.allowed)).all():
        row = permitted.argmin()
        valid = space.permits(actions[row, None], space.unlimited[None])[0]
        chosen = (
            space.show(actions[row]) if valid else np.array2string(numbers[row]).removesuffix(".")
        )
        raise ForbiddenActionError(
            f"The policy chose action {chosen} at {observer.layout.show(view.observations[row])}, "
            f"which is not {'allowed there' if valid else space.requirement}."
        )
    return actions
