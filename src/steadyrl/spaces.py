"""What a model's actions can be.

Inside the library a batch of actions is one array, of shape (n, *space.shape), and what `allowed`
says is one row of `space.width` numbers for each. Both may be NumPy's or JAX's.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import cut, namespace
from .errors import SteadyError, require_count

Shape = int | tuple[int, ...]

# Float32 holds every whole number up to this.
LARGEST_WHOLE = 2**24
# An action has at most this many numbers, and a choice this many options in all.
_MOST_NUMBERS, _MOST_OPTIONS = 10_000, 1_000_000
# A real limit may be missed by this share of its size, which is float32's rounding over some steps.
_ROUNDING = 1e-5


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
        [counts] = _broadcast("Choice", shape, count)
        for one in np.unique(count).tolist():
            require_count("The count of a Choice", one)
        if counts.size * counts.max() > _MOST_OPTIONS:
            raise SteadyError(f"A Choice has at most {_MOST_OPTIONS:,} options. Use Integers.")
        labels = tuple(range(int(counts.max())) if labels is None else labels)
        vars(self).update(counts=tuple(map(int, counts.flat)), shape=counts.shape, labels=labels)

    def __repr__(self) -> str:
        return _written("Choice", self.shape, self.counts)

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


@dataclass(frozen=True, init=False, repr=False)
class Interval(Space):
    """Numbers between two ends, both included. `allowed` gives narrower ends, as (low, high)."""

    low: tuple[float, ...]  # flattened
    high: tuple[float, ...]
    shape: tuple[int, ...]

    def __init__(self, low: Any, high: Any, shape: Shape | None = None) -> None:
        name = type(self).__name__
        lows, highs = ends = np.array(_broadcast(name, shape, low, high))
        if not ((lows <= highs) & (lows < np.inf) & (highs > -np.inf)).all():
            raise SteadyError(f"{name} needs low at most high, not {low!r} and {high!r}.")
        finite = ends[np.isfinite(ends)]
        if self.whole and ((finite % 1).any() or (abs(finite) > LARGEST_WHOLE).any()):
            raise SteadyError(f"The ends of Integers must be whole, and within ±{LARGEST_WHOLE:,}.")
        vars(self).update(
            low=tuple(map(float, lows.flat)), high=tuple(map(float, highs.flat)), shape=lows.shape
        )

    def __repr__(self) -> str:
        return _written(type(self).__name__, self.shape, self.low, self.high)

    def __str__(self) -> str:
        return f"actions {self!r}"

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.reshape(self.low, self.shape), np.reshape(self.high, self.shape)

    @cached_property
    def unlimited(self) -> np.ndarray:
        return np.array(self.low + self.high)

    @property
    def requirement(self) -> str:
        return f"one of {self!r}"

    def ends(self, allowed: Any) -> tuple[Any, Any]:
        """The least and the greatest of each number, flattened."""
        return allowed[:, : self.size], allowed[:, self.size :]

    def limits(self, given: Sequence[Any], xp: Any = np) -> Any:
        pairs = [self.bounds if pair is None else pair for pair in given]
        try:
            lows, highs = (self._spread(ends, xp) for ends in zip(*pairs, strict=True))
        except (TypeError, ValueError):
            raise ValueError(f"(low, high), each a number or of shape {self.shape}") from None
        if self.whole:
            lows, highs = xp.ceil(lows), xp.floor(highs)
        low, high = xp.maximum(lows, np.array(self.low)), xp.minimum(highs, np.array(self.high))
        # A stock of −1e-7 is rounding, and leaves the action 0.
        high = xp.where(
            low - high <= self._slack(low) * (not self.whole), xp.maximum(low, high), high
        )
        return xp.concatenate([low, high], 1)

    def possible(self, allowed: Any) -> Any:
        low, high = self.ends(allowed)
        return (low <= high).all(1)

    def permits(self, actions: Any, allowed: Any) -> Any:
        (low, high), flat = self.ends(allowed), actions.reshape(len(actions), self.size)
        known = flat != self.invalid if self.whole else namespace(flat).isfinite(flat)
        return (known & (low <= flat) & (flat <= high)).all(1)

    def nearest(self, actions: Any, allowed: Any) -> Any:
        inside = actions.reshape(-1, self.size).clip(*self.ends(allowed)).reshape(actions.shape)
        return inside.round().astype(int) if self.whole else inside

    def pick(self, uniforms: Any, allowed: Any) -> Any:
        xp, (low, high) = namespace(uniforms, allowed), self.ends(allowed)
        # An open side reaches as far as the other end lies from 0, and 3 more.
        near = xp.clip(0.0, low, high)
        low, high = (
            xp.where(xp.isinf(end), near + side * (abs(near) + 3), end)
            for side, end in ((-1, low), (1, high))
        )
        drawn = low + (high - low + self.whole) * uniforms
        drawn = (
            xp.minimum(xp.floor(drawn), high).astype(int) if self.whole else drawn.clip(low, high)
        )
        return drawn.reshape(-1, *self.shape)

    def includes(self, other: Space) -> bool:
        if not (
            isinstance(other, Interval) and (other.whole, other.size) == (self.whole, self.size)
        ):
            return False
        # The same bound may have been written in float32.
        ours, theirs = (np.array([one.low, one.high], np.float32) for one in (self, other))
        return bool(np.all((ours[0] <= theirs[0]) & (theirs[1] <= ours[1])))

    def description(self) -> Any:
        ends = [np.where(np.isinf(end), None, end).tolist() for end in self.bounds]  # type: ignore[call-overload]
        return ends + ["whole"] * self.whole

    def _spread(self, ends: Sequence[Any], xp: Any) -> Any:
        """One end for each observation, as rows."""
        if self.shape:
            zeros = np.zeros(self.shape)
            ends = [xp.asarray(end, float) + zeros for end in ends]
        return xp.array(ends, float).reshape(len(ends), self.size)

    def _slack(self, end: Any) -> Any:
        widths = np.nan_to_num(np.subtract(self.high, self.low), posinf=1).clip(max=1)
        return _ROUNDING * (abs(end) + widths)


class Integers(Interval):
    """Ordered whole numbers from `low` to `high`. `allowed` gives narrower ends, as (low, high).

    Args:
        low: a number, or an array with one for each entry. It may be infinite.
        high: likewise. It is included.
        shape: of an array of numbers that are chosen at once.

    >>> Integers(0, 20, shape=10)
    Integers(0, 20, shape=(10,))
    """

    whole = True
    invalid = -2 * LARGEST_WHOLE

    def conform(self, actions: Any, allowed: Any) -> Any:
        xp = namespace(actions)
        fits = (abs(1.0 * actions) <= LARGEST_WHOLE) & (actions == xp.floor(1.0 * actions))
        return xp.where(fits, actions, self.invalid).astype(int)


class Reals(Interval):
    """Real numbers from `low` to `high`. `allowed` gives narrower ends, as (low, high).

    Args:
        low: a number, or an array with one for each entry. It may be infinite.
        high: likewise.
        shape: of an array of numbers that are chosen at once.

    >>> Reals(-1, [1, 2.5])
    Reals(-1, [1, 2.5], shape=(2,))
    """

    def conform(self, actions: Any, allowed: Any) -> Any:
        """Clipped to the bounds, and to the allowed ends where only rounding passes them."""
        xp, (low, high) = namespace(actions, allowed), self.ends(allowed)
        given = 1.0 * actions.reshape(len(actions), self.size)
        flat = xp.clip(given, np.array(self.low), np.array(self.high))
        inside = xp.clip(flat, low, high)
        flat = xp.where(abs(flat - inside) <= self._slack(inside), inside, flat)
        return xp.where(xp.isfinite(given), flat, self.invalid).reshape(actions.shape)


@dataclass(frozen=True, repr=False)
class Parts(Space):
    """A dictionary or a tuple of spaces. A batch holds their numbers side by side, as floats."""

    keys: tuple[Any, ...]  # sorted names, or the places of a tuple
    parts: tuple[Space, ...]

    def __repr__(self) -> str:
        return repr(self._joined(self.parts))

    def __str__(self) -> str:
        return f"actions {self!r}"

    @cached_property
    def shape(self) -> tuple[int, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return (sum(part.size for part in self.parts),)

    @cached_property
    def unlimited(self) -> np.ndarray:
        return np.concatenate([part.unlimited for part in self.parts], dtype=float)

    @property
    def requirement(self) -> str:
        return f"one of {self!r}"

    def limits(self, given: Sequence[Any], xp: Any = np) -> Any:
        given = [self._by_key({} if one is None else one, complete=False) for one in given]
        rows = []
        for key, part in zip(self.keys, self.parts, strict=True):
            try:
                rows.append(1.0 * part.limits([one.get(key) for one in given], xp))
            except ValueError as error:
                raise ValueError(f"for {key!r} {error}") from None
        return xp.concatenate(rows, 1)

    def possible(self, allowed: Any) -> Any:
        found = [
            part.possible(own) for part, own in zip(self.parts, self._rows(allowed), strict=True)
        ]
        return namespace(allowed).stack(found).all(0)

    def permits(self, actions: Any, allowed: Any) -> Any:
        found = [part.permits(*own) for part, *own in self._split(actions, allowed)]
        return namespace(*found).stack(found).all(0)

    def conform(self, actions: Any, allowed: Any) -> Any:
        return _side_by_side([part.conform(*own) for part, *own in self._split(actions, allowed)])

    def nearest(self, actions: Any, allowed: Any) -> Any:
        return _side_by_side([part.nearest(*own) for part, *own in self._split(actions, allowed)])

    def pick(self, uniforms: Any, allowed: Any) -> Any:
        return _side_by_side(
            [
                part.pick(drawn.reshape(len(own), part.size), own)
                for part, drawn, own in self._split(uniforms, allowed)
            ]
        )

    def includes(self, other: Space) -> bool:
        alike = isinstance(other, Parts) and other.keys == self.keys
        return alike and all(a.includes(b) for a, b in zip(self.parts, other.parts, strict=True))  # type: ignore[attr-defined]

    def description(self) -> Any:
        return {
            str(key): part.description() for key, part in zip(self.keys, self.parts, strict=True)
        }

    def structured(self, actions: Any) -> Any:
        return self._joined([part.structured(own) for part, own in self._typed(actions)])

    def flattened(self, given: Any, count: int) -> Any:
        given, pairs = self._by_key(given), zip(self.keys, self.parts, strict=True)
        return _side_by_side([part.flattened(given[key], count) for key, part in pairs])

    def gathered(self, items: Sequence[Any]) -> np.ndarray:
        items, pairs = list(map(self._by_key, items)), zip(self.keys, self.parts, strict=True)
        return _side_by_side([part.gathered([item[key] for item in items]) for key, part in pairs])

    def items(self, actions: np.ndarray) -> list[Any]:
        columns = [part.items(own) for part, own in self._typed(actions)]
        return list(map(self._joined, zip(*columns, strict=True)))

    def columns(self, actions: np.ndarray, name: str = "action") -> dict[str, Any]:
        columns, named = {}, name == "action" and self._named
        for key, (part, own) in zip(self.keys, self._typed(actions), strict=True):
            columns |= part.columns(own, key if named else f"{name}.{key}")
        return columns

    def leaves(self) -> list[Space]:
        return [leaf for part in self.parts for leaf in part.leaves()]

    @property
    def _named(self) -> bool:
        return isinstance(self.keys[0], str)

    def _joined(self, parts: Sequence[Any]) -> Any:
        return dict(zip(self.keys, parts, strict=True)) if self._named else tuple(parts)

    def _by_key(self, given: Any, complete: bool = True) -> Mapping[Any, Any]:
        keyed = dict(enumerate(given)) if isinstance(given, tuple | list) else given
        known = isinstance(keyed, Mapping) and keyed.keys() <= set(self.keys)
        if not known or (complete and len(keyed) < len(self.keys)):
            raise ValueError(f"the parts {list(self.keys)}" + " or some of them" * (not complete))
        return keyed

    def _numbers(self, actions: Any) -> Iterator[Any]:
        pieces = cut(actions, [part.size for part in self.parts], -1)
        for part, piece in zip(self.parts, pieces, strict=True):
            yield piece.reshape((*piece.shape[:-1], *part.shape))

    def _typed(self, actions: Any) -> Iterator[tuple[Space, Any]]:
        for part, own in zip(self.parts, self._numbers(actions), strict=True):
            yield part, own.astype(int) if part.whole else own

    def _rows(self, allowed: Any) -> list[Any]:
        return cut(allowed, [part.width for part in self.parts], -1)

    def _split(self, actions: Any, allowed: Any) -> Iterator[tuple[Space, Any, Any]]:
        return zip(self.parts, self._numbers(actions), self._rows(allowed), strict=True)


def as_space(given: Any) -> Space | None:
    """A model's `action_space`, or None if it is not made of ours."""
    if isinstance(given, Space):
        return given
    if isinstance(given, Mapping) and given and all(isinstance(key, str) for key in given):
        keys = tuple(sorted(given))
    elif isinstance(given, tuple | list) and given:
        keys = tuple(range(len(given)))
    else:
        return None
    parts: Any = tuple(as_space(given[key]) for key in keys)  # type: ignore[index]
    return None if None in parts else Parts(keys, parts)


def _side_by_side(batches: list[Any]) -> Any:
    flat = [1.0 * batch.reshape(len(batch), math.prod(batch.shape[1:])) for batch in batches]
    return namespace(*flat).concatenate(flat, 1)


def _broadcast(name: str, shape: Shape | None, *ends: Any) -> list[np.ndarray]:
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


def _written(name: str, shape: tuple[int, ...], *ends: tuple[float, ...]) -> str:
    words = [[f"{number:.7g}" for number in end] for end in ends]
    words = [end[0] if len(set(end)) == 1 else f"[{', '.join(end)}]" for end in words]
    return f"{name}({', '.join(words + [f'shape={shape}'] * bool(shape))})"
