"""Gymnasium's spaces in this package's terms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import SteadyError
from ...layout import MISFITS, Layout, Rows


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
        return np.hstack([rows[:, self._numeric], rows[:, self._columns] == self._categories])


class Actions:
    """What a model declares about its actions, and the environment's form of a batch of them."""

    def __init__(self, space: spaces.Space) -> None:
        self.space: Any = space
        self.values: range | None = None
        self.bounds: tuple[np.ndarray, np.ndarray] | None = None
        if isinstance(space, spaces.Discrete):
            self.values = range(int(space.start), int(space.start + space.n))
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():  # type: ignore[union-attr]
            self.bounds = space.low, space.high
        else:
            raise SteadyError(
                f"Actions must be Discrete, or a bounded Box of floats, not {space}. Convert them "
                "with a gymnasium.ActionWrapper."
            )

    def idle(self, allowed: np.ndarray) -> np.ndarray:
        """An allowed action for each mask, for environments whose results nobody reads."""
        if self.bounds is None:
            return self.native(allowed.argmax(1))
        return self.native(np.zeros((len(allowed), *self.space.shape)))

    def native(self, actions: np.ndarray) -> np.ndarray:
        if self.bounds is None:
            return (actions + self.space.start).astype(self.space.dtype)
        return actions.astype(self.space.dtype).clip(*self.bounds)


def _over_leaves(space: spaces.Space, function: Callable[[Any], Any]) -> Any:
    match space:
        case spaces.Dict():
            return {key: _over_leaves(part, function) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(_over_leaves(part, function) for part in space)
        case spaces.Box() | spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return function(space)
    raise SteadyError(
        f"Observations must be numbers of a fixed shape, or a Tuple or Dict of them, not {space}. "
        "Convert them with a gymnasium.ObservationWrapper."
    )


def _example(space: Any) -> np.ndarray:
    return np.zeros(space.shape, space.dtype)


def _first_category(space: Any) -> np.ndarray:
    return np.broadcast_to(getattr(space, "start", 0), space.shape)


def _category_count(space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.n)
    return np.broadcast_to(getattr(space, "nvec", 0), space.shape)
