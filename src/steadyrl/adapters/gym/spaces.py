"""Gymnasium's spaces in this package's terms."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from ...arrays import namespace
from ...errors import SteadyError
from ...layout import MISFITS, Layout, Rows
from ...spaces import LARGEST_WHOLE, Choice, Integers, Interval, Parts, Reals, Space, as_space


class Observations:
    """Observations as rows, and rows as features, in which every category is one-hot."""

    def __init__(self, space: spaces.Space) -> None:
        self.layout = Layout(_over_leaves(space, _example))
        first, counts = (
            self.layout.gather([_over_leaves(space, part)])[0].astype(int)
            for part in (_first_category, _category_count)
        )
        self._numeric = counts == 0
        self._columns = np.repeat(np.arange(len(counts)), counts)
        self._categories = np.concatenate([*map(np.arange, first, first + counts)])

    def rows(self, observations: list[Any]) -> Rows:
        try:
            return self.layout.gather(observations)
        except MISFITS as error:
            raise SteadyError(
                "The environment gave an observation that does not fit its observation_space, "
                f"which is shaped like {self.layout.show_example()} ({error})."
            ) from None

    def features(self, rows: Rows) -> np.ndarray:
        if not len(self._columns):
            return rows
        return namespace(rows).hstack(
            [rows[:, self._numeric], rows[:, self._columns] == self._categories]
        )


class Actions:
    """An environment's actions as a model would declare them, and a batch in its own form."""

    def __init__(self, space: spaces.Space) -> None:
        self._native, self.declared = space, _over_leaves(space, _declared, "Action")
        self.space: Any = as_space(self.declared)

    def batch(self, actions: np.ndarray) -> Any:
        """For a vector environment."""
        return _converted(self._native, self.space.structured(actions))

    def items(self, actions: np.ndarray) -> list[Any]:
        batch = self.batch(actions)
        if self.space.count:
            return batch.tolist()
        columns, structure = jax.tree.flatten(batch)
        return list(map(structure.unflatten, zip(*columns, strict=True)))


def gymnasium_space(space: Space) -> spaces.Space:
    """The inverse of `Actions`."""
    match space:
        case Parts():
            parts = list(map(gymnasium_space, space.parts))
            named = isinstance(space.keys[0], str)
            return (
                spaces.Dict(dict(zip(space.keys, parts, strict=True)))
                if named
                else spaces.Tuple(parts)
            )
        case Choice() if space.count:
            return spaces.Discrete(space.count)
        case Choice() if set(space.counts) == {2}:
            return spaces.MultiBinary(space.size if len(space.shape) == 1 else space.shape)
        case Choice():
            return spaces.MultiDiscrete(np.reshape(space.counts, space.shape))
    assert isinstance(space, Interval)
    if space.whole:
        low, high = (
            end.clip(-LARGEST_WHOLE, LARGEST_WHOLE).astype(np.int64) for end in space.bounds
        )
        return spaces.Box(low, high, space.shape, np.int64)
    return spaces.Box(*space.bounds, space.shape, np.float64)


def _declared(space: Any) -> Space:
    match space:
        case spaces.Discrete():
            return Choice(space.n, labels=range(int(space.start), int(space.start + space.n)))
        case spaces.MultiDiscrete():
            return Choice(space.nvec)
        case spaces.MultiBinary():
            return Choice(2, space.shape)
    # An end at the limit of its type stands for none.
    largest = np.finfo(np.float32).max if space.dtype.kind == "f" else LARGEST_WHOLE
    low, high = (
        np.where(abs(1.0 * end) < largest, end, np.copysign(np.inf, end))
        for end in (space.low, space.high)
    )
    return (Reals if space.dtype.kind == "f" else Integers)(low, high)


def _converted(space: Any, batch: Any) -> Any:
    match space:
        case spaces.Dict():
            return {key: _converted(part, batch[key]) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(map(_converted, space, batch))
        case spaces.Box():
            return batch.astype(space.dtype).clip(space.low, space.high)
    return (batch + getattr(space, "start", 0)).astype(space.dtype)


def _over_leaves(
    space: spaces.Space, function: Callable[[Any], Any], noun: str = "Observation"
) -> Any:
    match space:
        case spaces.Dict():
            return {key: _over_leaves(part, function, noun) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(_over_leaves(part, function, noun) for part in space)
        case spaces.Box() | spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return function(space)
    raise SteadyError(
        f"{noun}s must be numbers of a fixed shape, or a Tuple or Dict of them, not {space}. "
        f"Convert them with a gymnasium.{noun}Wrapper."
    )


def _example(space: Any) -> np.ndarray:
    return np.zeros(space.shape, space.dtype)


def _first_category(space: Any) -> np.ndarray:
    return np.broadcast_to(getattr(space, "start", 0), space.shape)


def _category_count(space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.n)
    return np.broadcast_to(getattr(space, "nvec", 0), space.shape)
