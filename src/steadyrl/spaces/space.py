"""What every space of actions can do.

Inside the library a batch of actions is one array, of shape (n, *space.shape), and what `allowed`
says is one row of `space.width` numbers for each. Both may be NumPy's or JAX's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import namespace
from ..errors import SteadyError

Shape = int | tuple[int, ...]

_MOST_NUMBERS = 10_000  # in one action


class Space(ABC):
    """A set of actions. Methods that take a batch raise `ValueError` if it has another shape."""

    shape: tuple[int, ...]
    whole: ClassVar[bool] = False  # whether a batch is an array of integers
    invalid: ClassVar[Any] = math.nan  # not an action of any such space

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def count(self) -> int:
        """The number of actions of a single `Choice`, and 0 for any other space."""
        return 0

    @property
    def width(self) -> int:
        return len(self.unlimited)

    @cached_property
    def unlimited(self) -> np.ndarray:
        """The row that allows every action."""
        raise NotImplementedError

    @property
    @abstractmethod
    def requirement(self) -> str:
        """What an action must be, in words."""

    @abstractmethod
    def limits(self, given: Sequence[Any], xp: Any = np) -> Any:
        """Rows from what the model's `allowed` gave for some observations. None allows all."""

    @abstractmethod
    def possible(self, allowed: Any) -> Any:
        """Which rows allow some action."""

    @abstractmethod
    def permits(self, actions: Any, allowed: Any) -> Any:
        """Which actions their rows allow."""

    @abstractmethod
    def conform(self, actions: Any, allowed: Any) -> Any:
        """A rule's numbers as actions, with `invalid` where one is none."""

    @abstractmethod
    def nearest(self, actions: Any, allowed: Any) -> Any:
        """The allowed actions that are closest to these."""

    @abstractmethod
    def pick(self, uniforms: Any, allowed: Any) -> Any:
        """Allowed actions, from `size` uniform numbers for each."""

    @abstractmethod
    def includes(self, other: "Space") -> bool:
        """Whether the actions of a policy for the other space mean the same here."""

    @abstractmethod
    def description(self) -> Any:
        """As JSON."""

    def example(self) -> np.ndarray:
        """An action of the shape and type that a compiled step is given."""
        return np.zeros(self.shape, jnp.result_type(int if self.whole else float))

    def sample(self, allowed: Any, rng: Any) -> Any:
        return self.pick(rng.random((len(allowed), self.size)), allowed)

    def structured(self, actions: Any) -> Any:
        """One action or a batch, as the model knows it."""
        return actions

    def flattened(self, given: Any, count: int) -> Any:
        """The inverse of `structured`, for `count` actions."""
        array = namespace(*jax.tree.leaves(given)).asarray(given)
        if array.dtype.kind not in "biuf":
            raise ValueError("not numbers")
        return array.reshape(count, *self.shape)

    def gathered(self, items: Sequence[Any]) -> np.ndarray:
        """A batch from separate actions."""
        return self.flattened(np.asarray(items), len(items))

    def items(self, actions: np.ndarray) -> list[Any]:
        """Separate actions for a Python model. Single numbers are Python's own."""
        return list(actions.copy()) if self.shape else actions.tolist()

    def show(self, action: Any) -> str:
        """One action, for a message."""
        return str(self.items(np.asarray(action, int if self.whole else float)[None])[0])

    def columns(self, actions: np.ndarray, name: str = "action") -> dict[str, Any]:
        """The actions for a table that people read."""
        names = [f"{name}.{i}" for i in range(self.size)] if self.size > 1 else [name]
        return dict(zip(names, np.reshape(actions, (-1, self.size)).T, strict=True))

    def leaves(self) -> list["Space"]:
        """The parts that are not made of others, in the order of an action's numbers."""
        return [self]


def broadcast_ends(name: str, shape: Shape | None, *ends: Any) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(end, float) for end in ends]
        common = np.broadcast_shapes(*map(np.shape, arrays)) if shape is None else shape
        common = (common,) if isinstance(common, Integral) else tuple(common)  # type: ignore[arg-type]
        arrays = [np.broadcast_to(array, common) for array in arrays]  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise SteadyError(
            f"{name} needs numbers, or arrays that fit one shape. Found {ends!r:.200} and "
            f"shape={shape!r}."
        ) from None
    if not 0 < arrays[0].size <= _MOST_NUMBERS:
        raise SteadyError(f"{name} needs from 1 to {_MOST_NUMBERS:,} numbers, not shape {common}.")
    return arrays


def written(name: str, shape: tuple[int, ...], *ends: tuple[float, ...]) -> str:
    words = [[f"{number:.7g}" for number in end] for end in ends]
    words = [end[0] if len(set(end)) == 1 else f"[{', '.join(end)}]" for end in words]
    return f"{name}({', '.join(words + [f'shape={shape}'] * bool(shape))})"
