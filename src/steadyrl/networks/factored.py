"""A learner's distribution over actions of any space: a softmax or a Gaussian for each number."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..arrays import cut, namespace
from ..spaces import Choice, Integers, Parts, Reals, Space
from ..spec import ModelSpec
from .distributions import Gaussian, Softmax
from .heads import Categorical, Head, HeadSettings

# Where an end is infinite, a mean may go this far, which stands for an action of about 1,500.
_FURTHEST_UNBOUNDED = 4.0


@dataclass(frozen=True)
class Factored:
    """Has the methods of `Softmax`. Its `Head` says which numbers are listed, and makes actions."""

    leaves: tuple[tuple[str, tuple[float, ...], tuple[float, ...]], ...]  # kind, low and high
    shape: tuple[int, ...]
    whole: bool
    settings: HeadSettings

    @classmethod
    def of(cls, space: Space) -> Self:
        def described(leaf: Any) -> Any:
            if isinstance(leaf, Choice):
                return "choice", (), leaf.counts
            return "integers" if leaf.whole else "reals", leaf.low, leaf.high

        return cls(tuple(map(described, space.leaves())), space.shape, space.whole, HeadSettings())

    @cached_property
    def head(self) -> Head:
        kinds = {"choice": lambda _, counts: Choice(counts), "integers": Integers, "reals": Reals}
        leaves = tuple(kinds[kind](low, high) for kind, low, high in self.leaves)
        return Head(Parts(tuple(range(len(leaves))), leaves), self.settings)

    @property
    def outputs(self) -> int:
        return sum(self._widths)

    @property
    def code_size(self) -> int:
        return self.head.code_size

    def blank(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return jnp.zeros((*shape, self.head.space.width)), jnp.zeros((*shape, self.head.space.size))

    def possible(self, allowed: Any) -> Any:
        return self.head.space.possible(_flat(allowed)).reshape(allowed.shape[:-1])

    def mask(self, outputs: Any, allowed: Any) -> Any:
        given = zip(self._parts(outputs), self._masks(allowed), strict=True)
        return _joined([law.mask(own, mask) for (law, own), mask in given], outputs.ndim - 1)

    def sample(self, outputs: Any, allowed: Any, rng: Any) -> Any:
        noise = self.head.noise(rng.random((len(outputs), self.head.space.size)).T).T
        given = zip(self._parts(outputs), self._masks(allowed), self._numbers(noise), strict=True)
        return _joined([1.0 * law.drawn(own, mask, shock) for (law, own), mask, shock in given])

    def mode(self, outputs: Any) -> Any:
        return _joined([1.0 * law.mode(own) for law, own in self._parts(outputs)])

    def action(self, choice: Any, allowed: Any) -> Any:
        flat = self.head.action(namespace(choice).nan_to_num(choice).T, allowed)
        return (flat.astype(int) if self.whole else flat).reshape(-1, *self.shape)

    def encode(self, choice: Any) -> Any:
        return self.head.code(choice.T).T

    def log_probability(self, outputs: Array, choice: Array) -> Array:
        given = zip(self._parts(outputs), self._numbers(choice), strict=True)
        return _total([law.log_probability(own, made) for (law, own), made in given], outputs)

    def entropy(self, outputs: Array) -> Array:
        return _total([law.entropy(own) for law, own in self._parts(outputs)], outputs)

    def divergence(self, reference: Array, outputs: Array) -> Array:
        given = zip(self._parts(reference), self._parts(outputs), strict=True)
        return _total([law.divergence(old, new) for (law, old), (_, new) in given], outputs)

    def score(self, outputs: Array, choice: Array) -> Array:
        return jax.grad(lambda outputs: self.log_probability(outputs, choice).sum())(outputs)

    def fisher(self, outputs: Array, direction: Array) -> Array:
        given = zip(self._parts(outputs), self._parts(direction), strict=True)
        return _joined([law.fisher(own, move) for (law, own), (_, move) in given], outputs.ndim - 1)

    @cached_property
    def _widths(self) -> list[int]:
        listed = ((part, isinstance(part, Categorical)) for part in self.head.parts)
        return [
            part.values.size if is_listed else 2 * part.space.size for part, is_listed in listed
        ]

    def _parts(self, outputs: Any) -> Iterator[tuple[Any, Any]]:
        """Each part's distribution and outputs. A softmax has a row of them for each number."""
        for part, own in zip(self.head.parts, cut(outputs, self._widths, -1), strict=True):
            if isinstance(part, Categorical):
                size, options, _ = part.values.shape
                yield Softmax(options), own.reshape(*own.shape[:-1], size, options)
            else:
                ones, bounded = (1.0,) * part.space.size, np.isfinite(part.space.unlimited).all()
                furthest = Gaussian.furthest_mean if bounded else _FURTHEST_UNBOUNDED
                yield Gaussian(ones, ones, (), furthest), own

    def _masks(self, allowed: Any) -> Iterator[Any]:
        for part, rows in zip(self.head.parts, self.head.rows(_flat(allowed)), strict=True):
            mask = part.mask(rows).transpose(2, 0, 1) if isinstance(part, Categorical) else rows
            yield mask.reshape(*allowed.shape[:-1], *mask.shape[1:])

    def _numbers(self, choice: Any) -> list[Any]:
        return cut(choice, [part.space.size for part in self.head.parts], -1)


Distribution = Softmax | Gaussian | Factored


def distribution_over(spec: ModelSpec) -> Distribution:
    space = spec.actions
    if space.count:
        return Softmax(space.count)
    if isinstance(space, Reals) and np.isfinite(space.unlimited).all() and not spec.limited:
        return Gaussian(space.low, space.high, space.shape)
    return Factored.of(space)


def _flat(rows: Any) -> Any:
    return rows.reshape(-1, rows.shape[-1])


def _joined(parts: list[Any], lead: int = 1) -> Any:
    return namespace(*parts).concatenate(
        [part.reshape(*part.shape[:lead], -1) for part in parts], -1
    )


def _total(parts: list[Any], outputs: Any) -> Any:
    return _joined(parts, outputs.ndim - 1).sum(-1)
