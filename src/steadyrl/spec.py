"""What a model declares about itself, checked once."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import SteadyError, require_count
from .model import Model, NumpyModel, Step
from .objectives import Objective
from .spaces import Choice, Reals, Space, as_space


@dataclass(frozen=True)
class ModelSpec:
    """A model's declarations."""

    name: str = field(compare=False)
    objective: Objective
    actions: Space
    hidden_state: bool | None  # None: the model has `observe` and does not say
    observes: bool
    has_outcomes: bool
    has_starts: bool
    has_sampler: bool
    limited: bool = False  # whether the model has `allowed`
    separate_mask: bool = False  # whether the mask comes beside the observation, not from it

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
        observes = provides(model, "observe")
        return cls(
            name=name,
            objective=objective,
            actions=_action_space(name, model),
            hidden_state=getattr(model, "hidden_state", None if observes else False),
            observes=observes,
            has_outcomes=provides(model, "outcomes"),
            has_starts=provides(model, "starts"),
            has_sampler=provides(model, "sample_state"),
            limited=provides(model, "allowed"),
        )

    @property
    def num_actions(self) -> int:
        """0 unless the action is a single `Choice`."""
        return self.actions.count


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


def _action_space(name: str, model: Any) -> Space:
    count, bounds = getattr(model, "num_actions", None), getattr(model, "action_bounds", None)
    space = as_space(given := getattr(model, "action_space", None))
    count = None if space and space.count == count else count  # both may say the same
    if sum(one is not None for one in (space, count, bounds)) != 1:
        found = "" if given is None or space else f" Its action_space, {given!r:.100}, is neither."
        raise SteadyError(
            f"{name} must set exactly one of `action_space` (a Choice, Integers or Reals, or a "
            f"dictionary of them), `num_actions` and `action_bounds = (low, high)`.{found}"
        )
    if count is not None:
        require_count(f"{name}.num_actions", count)
    space = space or (Choice(count) if bounds is None else _reals(name, bounds))
    if (labels := getattr(model, "action_values", None)) is None:
        return space
    # An array keeps its own type, where a float32 0.1 is still 0.1.
    flat = getattr(labels, "ndim", None) == 1
    labels = np.asarray(labels) if flat else np.asarray(labels, object).tolist()
    if not (isinstance(space, Choice) and len(labels) == space.options):
        raise SteadyError(f"{name} has {space} but {len(labels)} `action_values`.")
    return Choice(np.reshape(space.counts, space.shape), labels=labels)


def _reals(name: str, bounds: Any) -> Reals:
    try:
        low, high = np.broadcast_arrays(*(np.asarray(bound, float) for bound in bounds))
    except (TypeError, ValueError) as error:
        raise SteadyError(f"{name}.action_bounds must be a pair (low, high).") from error
    if not (low < high).all():
        raise SteadyError(f"{name}.action_bounds must have low below high: {bounds!r}.")
    return Reals(low, high)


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


def metric_names(model: Any, step: Step) -> tuple[str, ...]:
    """Those of a step, in order."""
    metrics = {} if step.metrics is None else step.metrics
    if not (isinstance(metrics, Mapping) and all(isinstance(name, str) for name in metrics)):
        raise SteadyError(
            f"The metrics of {type(model).__name__} must be a dictionary of numbers by name, as in "
            f'metrics={{"lost": lost}}, not {metrics!r:.100}.'
        )
    return tuple(sorted(metrics))


def as_outcomes(model: Any, result: Any) -> tuple[Step, Any]:
    """What `outcomes` returned, refused unless it is a `Step` and its probabilities."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Step)):
        raise SteadyError(f"{type(model).__name__}.outcomes must return (Step, probabilities).")
    return result


def as_limits(spec: ModelSpec, results: Sequence[Any], xp: Any = np) -> Any:
    """What `allowed` returned for some observations, as rows."""
    try:
        if any(result is None for result in results):
            raise ValueError("its limits, not None")
        return spec.actions.limits(results, xp)
    except ValueError as error:
        raise SteadyError(f"{spec.name}.allowed must return {error}.") from None
