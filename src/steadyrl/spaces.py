"""What a model's actions can be. Batches have a first axis, and may be NumPy's or JAX's."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
import numpy as np

from .arrays import namespace


@dataclass(frozen=True)
class Choice:
    """One of the indices 0 to `count` − 1. A mask says which are allowed."""

    count: int
    labels: tuple[Any, ...] = field(compare=False)

    shape = ()
    invalid = -1  # not an action of any such space

    def __str__(self) -> str:
        return f"{self.count} actions"

    @property
    def requirement(self) -> str:
        return f"an index from 0 to {self.count - 1}"

    def example(self) -> np.ndarray:
        """An action of the shape and type that a compiled `step` is given."""
        return np.zeros((), jnp.result_type(int))

    def sample(self, allowed: Any, rng: Any) -> Any:
        """For each mask, one of its allowed actions, all equally likely."""
        return namespace(allowed).where(allowed, rng.random(allowed.shape), -1).argmax(1)

    def conform(self, actions: Any) -> Any:
        """A rule's numbers as actions, and `invalid` where one is none."""
        xp = namespace(actions)
        fits = (actions >= 0) & (actions < self.count) & (actions == xp.floor(1.0 * actions))
        return xp.where(fits, actions, self.invalid).astype(int)

    def permits(self, actions: Any, allowed: Any) -> Any:
        places = actions.clip(0, self.count - 1)[:, None]
        chosen = namespace(actions, allowed).take_along_axis(allowed, places, 1)[:, 0]
        return chosen & (actions == places[:, 0])

    def includes(self, other: "Space") -> bool:
        """Whether the actions of a policy for the other space mean the same here."""
        if not isinstance(other, Choice) or other.count != self.count:
            return False
        ours, theirs = self.description(), other.description()
        return ours == theirs or sorted(ours) != sorted(theirs)

    def description(self) -> list[Any]:
        """As JSON."""
        return [str(label) for label in self.labels]

    def columns(self, actions: np.ndarray) -> dict[str, Any]:
        """The actions for a table that people read."""
        return {"action": [self.labels[action] for action in actions]}


@dataclass(frozen=True)
class Reals:
    """An array of real numbers, each between its own bounds."""

    low: tuple[float, ...]  # flattened
    high: tuple[float, ...]
    shape: tuple[int, ...]

    count = 0  # of the entries of a mask
    labels = ()
    invalid = math.nan
    requirement = "finite"

    def __str__(self) -> str:
        return "continuous actions from {} to {}".format(*self.description())

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.reshape(self.low, self.shape), np.reshape(self.high, self.shape)

    def example(self) -> np.ndarray:
        return self.bounds[0].astype(jnp.result_type(float))

    def sample(self, allowed: Any, rng: Any) -> Any:
        low, high = self.bounds
        return low + (high - low) * rng.random((len(allowed), *self.shape))

    def conform(self, actions: Any) -> Any:
        """A rule's numbers, clipped to the bounds, and `invalid` where one is not finite."""
        xp = namespace(actions)
        return xp.where(xp.isfinite(actions), xp.clip(actions, *self.bounds), self.invalid)

    def permits(self, actions: Any, allowed: Any) -> Any:
        return namespace(actions).isfinite(actions).reshape(len(actions), -1).all(1)

    def includes(self, other: "Space") -> bool:
        if not isinstance(other, Reals) or len(other.low) != len(self.low):
            return False
        # The same bound may have been written in float32.
        ours, theirs = (np.array([one.low, one.high], np.float32) for one in (self, other))
        return bool(np.all((ours[0] <= theirs[0]) & (theirs[1] <= ours[1])))

    def description(self) -> list[Any]:
        return [bound.tolist() for bound in self.bounds]

    def columns(self, actions: np.ndarray) -> dict[str, Any]:
        size = len(self.low)
        names = [f"action.{i}" for i in range(size)] if size > 1 else ["action"]
        return dict(zip(names, np.reshape(actions, (-1, size)).T, strict=True))


Space = Choice | Reals
