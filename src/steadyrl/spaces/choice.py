"""Unordered options."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import namespace
from ..errors import SteadyError, require_count
from .space import Shape, Space, broadcast_ends, written

_MOST_OPTIONS = 1_000_000  # of all entries together


@dataclass(frozen=True, init=False, repr=False)
class Choice(Space):
    """Unordered options, numbered from 0. `allowed` gives a mask, with options on the last axis.

    Args:
        count: the number of options. An array gives each entry its own.
        shape: of an array of choices that are made at once.

    >>> Choice(2, shape=7)
    Choice(2, shape=(7,))
    """

    counts: tuple[int, ...]
    shape: tuple[int, ...]
    labels: tuple[Any, ...] = field(compare=False)

    whole = True
    invalid = -1

    def __init__(self, count: Any, shape: Shape | None = None, labels: Any = None) -> None:
        [counts] = broadcast_ends("Choice", shape, count)
        for one in np.unique(count).tolist():
            require_count("The count of a Choice", one)
        if counts.size * counts.max() > _MOST_OPTIONS:
            raise SteadyError(f"A Choice has at most {_MOST_OPTIONS:,} options. Use Integers.")
        labels = tuple(range(int(counts.max())) if labels is None else labels)
        vars(self).update(counts=tuple(map(int, counts.flat)), shape=counts.shape, labels=labels)

    def __repr__(self) -> str:
        return written("Choice", self.shape, self.counts)

    def __str__(self) -> str:
        return f"{self.count} actions" if self.count else f"actions {self!r}"

    @property
    def count(self) -> int:
        return 0 if self.shape else self.options

    @cached_property
    def options(self) -> int:
        return max(self.counts)

    @cached_property
    def unlimited(self) -> np.ndarray:
        return (np.arange(self.options) < np.array(self.counts)[:, None]).ravel()

    @property
    def requirement(self) -> str:
        return f"an index from 0 to {self.count - 1}" if self.count else f"one of {self!r}"

    def limits(self, given: Sequence[Any], xp: Any = np) -> Any:
        shape = *self.shape, self.options
        every = self.unlimited.reshape(shape)
        with suppress(ValueError):
            masks = xp.array([every if mask is None else mask for mask in given], bool)
            if masks.shape[1:] in (shape, shape[-1:]):
                masks = masks.reshape(len(given), -1, self.options)
                return (masks & every.reshape(self.size, -1)).reshape(len(given), -1)
        raise ValueError(f"one Boolean per action, in the shape {shape}")

    def possible(self, allowed: Any) -> Any:
        return self._masks(allowed).any(2).all(1)

    def permits(self, actions: Any, allowed: Any) -> Any:
        taken = actions.reshape(len(actions), self.size, 1) == np.arange(self.options)
        return (taken & self._masks(allowed)).any(2).all(1)

    def conform(self, actions: Any, allowed: Any) -> Any:
        xp = namespace(actions)
        fits = (actions >= 0) & (actions < self.options) & (actions == xp.floor(1.0 * actions))
        return xp.where(fits, actions, self.invalid).astype(int)

    def nearest(self, actions: Any, allowed: Any) -> Any:
        distances = abs(actions.reshape(-1, self.size, 1) - np.arange(self.options))
        distances = namespace(actions, allowed).where(self._masks(allowed), distances, np.inf)
        return distances.argmin(2).reshape(actions.shape)

    def mask(self, given: Any, count: int = 1) -> np.ndarray:
        """Rows from a mask for each of `count` observations, or one for all, as Gymnasium has them.

        The masks of several entries may follow one another.
        """
        try:
            ragged = isinstance(given, tuple) and self.shape
            flags = np.asarray(np.concatenate(given) if ragged else given, float)
        except (TypeError, ValueError):
            flags = np.array(np.nan)
        shapes = [(sum(self.counts),)] + [(*self.shape, self.options)] * bool(self.unlimited.all())
        shapes += [(count, *shape) for shape in shapes]
        if flags.shape not in shapes or not ((flags == 0) | (flags == 1)).all():
            raise SteadyError(
                f"A mask must have a 0 or 1 for each action, in the shape {shapes[0]}. Found "
                f"{given!r:.200}."
            )
        rows = np.zeros((count, self.width), bool)
        rows[:, self.unlimited] = flags.reshape(-1, sum(self.counts)) == 1
        return rows

    def pick(self, uniforms: Any, allowed: Any) -> Any:
        below = self._masks(allowed).cumsum(2)
        return (below <= uniforms[..., None] * below[..., -1:]).sum(2).reshape(-1, *self.shape)

    def includes(self, other: Space) -> bool:
        ours, theirs = self.description(), other.description()
        return other == self and (ours == theirs or sorted(ours) != sorted(theirs))

    def description(self) -> Any:
        return [str(label) for label in self.labels] + [repr(self)] * bool(self.shape)

    def columns(self, actions: np.ndarray, name: str = "action") -> dict[str, Any]:
        indices = super().columns(actions, name)
        return {name: [self.labels[i] for i in column] for name, column in indices.items()}

    def _masks(self, allowed: Any) -> Any:
        return allowed.reshape(len(allowed), self.size, self.options) != 0
