"""The two ways to write down a problem: `Model` in JAX, `NumpyModel` in plain Python."""

import dataclasses
import inspect
import types
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .errors import SteadyError


class Step(NamedTuple):
    """The result of one action. Rewards are maximised, so a cost is a negative reward.

    Nothing is read from the state of a `terminated` step. A `truncated` step ends an evaluated
    episode, but planners and critics still count the value of the state that it reached.

    Attributes:
        duration: the time that the step took. `Average` is per unit of it, and so is a discount.
        metrics: numbers by name, the same names at every step. They are measured as rewards are.

    >>> Step(state=3, reward=-1.5, duration=0.25, metrics={"lost": 2}).duration
    0.25
    """

    state: Any
    reward: Any
    terminated: Any = False
    truncated: Any = False
    duration: Any = 1
    metrics: Any = None


class Model(eqx.Module):
    """A simulator written in JAX, for one state at a time. Its fields are its parameters.

    A subclass sets `objective` and `action_space`, each as a class attribute, a field or a
    property. The space is a `Choice`, `Integers` or `Reals`, or a dictionary of them. Short forms
    are `num_actions = n` and `action_bounds = (low, high)`. It defines `reset` and `step`. The rest
    is optional:

    - `observe(state)`: what the controller may see. By default, the state.
    - `hidden_state`: whether observations leave something out.
    - `features(observation)`: a real vector describing it. By default, the observation flattened.
    - `allowed(observation)`: a Boolean mask for a `Choice`, and `(low, high)` for numbers. For a
      dictionary, a dictionary of the parts that are limited. By default, all actions.
    - `outcomes(state, action)`: `(Step, probabilities)` on a fixed leading axis, padded with zeros.
    - `starts()`: `(states, probabilities)`, the exact distribution of `reset`.
    - `sample_state(key)`: a state from anywhere that matters, where rollouts would not get there.
    - `action_features(observations, time)`: for the published planners, φ_t(s, a) of a whole batch,
      in NumPy, shaped (observations, actions, d). By default, quadratics of `features` per action.
    - `action_values`: a label for each action, used in what people read.

    >>> class Coin(sr.Model):
    ...     bias: float = 0.8
    ...     num_actions, objective = 2, sr.FiniteHorizon(10)
    ...     def reset(self, key):
    ...         return 0
    ...     def step(self, key, state, guess):
    ...         return sr.Step(state, guess == jax.random.bernoulli(key, self.bias))
    >>> round(sr.evaluate(Coin(), lambda state: 1).mean, 1)
    8.0
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        inherited = getattr(super(cls, cls), "__dataclass_fields__", {})
        for name, field in inherited.items():
            plain = name in vars(cls) and name not in inspect.get_annotations(cls)
            if plain and field in dataclasses.fields(cls):
                raise SteadyError(
                    f"{cls.__name__}.{name} is a plain attribute, so the inherited field of that "
                    f"name would silently win. Give it a type, as in `{name}: int = ...`."
                )

    def reset(self, key: PRNGKeyArray) -> Any:
        """Draw a first state: any pytree of arrays."""
        raise SteadyError(f"{type(self).__name__} needs a method reset(self, key).")

    def step(self, key: PRNGKeyArray, state: Any, action: Any) -> Step:
        """Take one action."""
        raise SteadyError(f"{type(self).__name__} needs a method step(self, key, state, action).")


class NumpyModel:
    """The contract of `Model` in plain Python, with a NumPy generator in place of a key.

    States are numbers, arrays, or tuples, lists and dictionaries of them. Every call gets a copy
    of its state, and may change it in place. All randomness must come from `rng`.

    The optional `step_batch(rng, states, actions)` speeds up planning. It steps many states, on the
    first axis, under one shared draw of the noise, which it makes exactly as `step` does.

    Class attributes are the parameters, and keyword arguments override them. A subclass may write
    its own `__init__` instead, or be a dataclass.

    >>> class Coin(sr.NumpyModel):
    ...     bias, num_actions, objective = 0.8, 2, sr.FiniteHorizon(10)
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, state, guess):
    ...         return sr.Step(state, guess == (rng.random() < self.bias))
    >>> round(sr.evaluate(Coin(bias=0.3), lambda state: 1, steps=10_000).mean)
    3
    """

    def __init__(self, **parameters: Any) -> None:
        annotated = (inspect.get_annotations(cls) for cls in type(self).__mro__)
        declared = set(dir(self)).union(*annotated)
        for name, value in parameters.items():
            if name not in declared:
                raise SteadyError(f"{type(self).__name__} has no parameter {name!r}.")
            setattr(self, name, value)

    def reset(self, rng: np.random.Generator) -> Any:
        """Draw a first state."""
        raise SteadyError(f"{type(self).__name__} needs a method reset(self, rng).")

    def step(self, rng: np.random.Generator, state: Any, action: Any) -> Step:
        """Take one action."""
        raise SteadyError(f"{type(self).__name__} needs a method step(self, rng, state, action).")


def class_parameters(cls: type[NumpyModel]) -> dict[str, Any]:
    """The plain class attributes of a `NumpyModel`, which are its parameters' defaults."""
    members = inspect.getmembers(cls, lambda part: not (callable(part) or hasattr(part, "__get__")))
    return {name: value for name, value in members if not name.startswith("_")}


def with_fields(tree: Any) -> Any:
    """Mend the modules whose classes came through cloudpickle, as those of a script do.

    It makes a class empty and then fills it, so Equinox registers a pytree without fields, and
    parameters would fall back to their defaults. A subclass is registered with them all.
    """

    def mend(node: Any) -> Any:
        if not isinstance(node, eqx.Module):
            return node
        cls, fields = type(node), dataclasses.fields(node)
        if not {field.name for field in fields} <= vars(jax.tree.map(lambda x: x, node)).keys():
            cls = types.new_class(cls.__name__, (cls,))
        inner = (field.name for field in fields if not field.metadata.get("static"))
        mended = object.__new__(cls)
        vars(mended).update(
            vars(node),
            **{name: with_fields(vars(node)[name]) for name in inner & vars(node).keys()},
        )
        return mended

    return jax.tree.map(mend, tree, is_leaf=lambda node: isinstance(node, eqx.Module))
