"""What a model declares about itself, checked once, and the defaults of its optional methods."""

import inspect
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .errors import SteadyError, require_count
from .model import Model, NumpyModel, Step
from .objectives import Objective


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A model's declarations. Exactly one of `num_actions` and `action_bounds` is set."""

    name: str
    objective: Objective
    num_actions: int  # 0 for continuous actions
    action_bounds: tuple[np.ndarray, np.ndarray] | None
    action_values: tuple[Any, ...]
    hidden_state: bool | None  # None: the model has `observe` and does not say
    observes: bool
    has_outcomes: bool
    has_starts: bool
    has_sampler: bool
    separate_mask: bool = False  # whether the mask of actions comes beside the observation

    @classmethod
    def of(cls, model: Any) -> "ModelSpec":
        if isinstance(model, type):
            raise SteadyError(f"Pass a model, not its class: write {model.__name__}().")
        name = type(model).__name__
        objective = getattr(model, "objective", None)
        if not isinstance(objective, Objective):
            raise SteadyError(
                f"{name} must be a model with an `objective`: Discounted(discount), "
                f"FiniteHorizon(horizon), Average() or Episodic(max_steps). Found {objective!r}."
            )
        if isinstance(model, Model | NumpyModel):
            _require_signatures(model)
        count, bounds = getattr(model, "num_actions", None), getattr(model, "action_bounds", None)
        if (count is None) == (bounds is None):
            raise SteadyError(
                f"{name} must set exactly one of `num_actions` and `action_bounds = (low, high)`."
            )
        if count is not None:
            require_count(f"{name}.num_actions", count)
        count = int(count or 0)
        labels = getattr(model, "action_values", None)
        labels = tuple(range(count) if labels is None else np.asarray(labels, object).tolist())
        if len(labels) != count:
            raise SteadyError(f"{name} has {count} actions but {len(labels)} `action_values`.")
        observes = provides(model, "observe")
        return cls(
            name=name,
            objective=objective,
            num_actions=count,
            action_bounds=None if bounds is None else _checked_bounds(name, bounds),
            action_values=labels,
            hidden_state=getattr(model, "hidden_state", None if observes else False),
            observes=observes,
            has_outcomes=provides(model, "outcomes"),
            has_starts=provides(model, "starts"),
            has_sampler=provides(model, "sample_state"),
        )


def _require_signatures(model: Model | NumpyModel) -> None:
    """The source of randomness comes first, and other libraries put it last or leave it out."""
    source = "key" if isinstance(model, Model) else "rng"
    for method, wanted in (("reset", [source]), ("step", [source, "state", "action"])):
        signature = inspect.signature(getattr(model, method))
        try:
            fits = source not in list(signature.bind(*wanted).arguments)[1:]
        except TypeError:
            fits = False
        if not fits:
            raise SteadyError(
                f"{type(model).__name__}.{method} takes ({', '.join(signature.parameters)}). "
                f"Write {method}(self, {', '.join(wanted)})."
            )


def _checked_bounds(name: str, bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = np.broadcast_arrays(*(np.asarray(bound, float) for bound in bounds))
    except (TypeError, ValueError) as error:
        raise SteadyError(f"{name}.action_bounds must be a pair (low, high).") from error
    if not (np.isfinite(high - low) & (low < high)).all():
        raise SteadyError(f"{name}.action_bounds must be finite, with low below high: {bounds!r}.")
    return low, high


def provides(model: Any, method: str) -> bool:
    """Whether the model has this optional method. A subclass may remove one by setting None."""
    return callable(getattr(model, method, None))


def as_step(model: Any, result: Any) -> Step:
    """What `step` returned, refused unless it is a `Step`."""
    if not isinstance(result, Step):
        raise SteadyError(
            f"{type(model).__name__} returned a {type(result).__name__} where a step was expected. "
            "Return steadyrl.Step(state, reward, terminated, truncated)."
        )
    return result


def as_outcomes(model: Any, result: Any) -> tuple[Step, Any]:
    """What `outcomes` returned, refused unless it is a `Step` and its probabilities."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Step)):
        raise SteadyError(f"{type(model).__name__}.outcomes must return (Step, probabilities).")
    return result


def observe(model: Any, state: Any) -> Any:
    """The model's observation of one state; by default the state."""
    return model.observe(state) if provides(model, "observe") else state


def features(model: Model, observation: Any) -> Float[Array, " features"]:
    """A JAX model's features of one observation; by default the observation, flattened."""
    described = model.features(observation) if provides(model, "features") else observation  # type: ignore[attr-defined]
    return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in _leaves(described)])


def allowed(model: Model, observation: Any) -> Bool[Array, " actions"]:
    """A JAX model's mask of actions for one observation; by default all of them."""
    count = getattr(model, "num_actions", None) or 0
    if not provides(model, "allowed"):
        return jnp.ones(count, bool)
    mask = jnp.asarray(model.allowed(observation), bool)  # type: ignore[attr-defined]
    check_mask_shape(model, mask.shape, count)
    return mask


def check_mask_shape(model: Any, shape: tuple[int, ...], num_actions: int) -> None:
    if shape != (num_actions,):
        raise SteadyError(
            f"{type(model).__name__}.allowed must return one Boolean per action, shape "
            f"({num_actions},), but returned shape {shape}."
        )


def _leaves(tree: Any) -> list[Array]:
    return [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree)]
