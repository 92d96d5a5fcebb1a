"""Actions that are made of several spaces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import cut, namespace
from .space import Space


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
