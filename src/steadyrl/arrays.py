"""Helpers for code that runs both in NumPy, on the host, and in JAX, compiled."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from . import xla

# Every call has one of these sizes, so that a function compiles at most twice. The small one
# costs little more than a call's overhead; the large one still fits a CPU's cache.
_SMALL, _LARGE = 512, 8192
# Batches of large items are shorter, so that they hold no more than this many numbers.
BATCH_NUMBERS = 2**20


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is a JAX array, and `numpy` otherwise."""
    for array in arrays:
        # The first test is ten times quicker, and a host loop makes it at every step.
        if type(array) is not np.ndarray and isinstance(array, jax.Array):
            return jnp
    return np


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`where` over two trees. The condition covers the leading axes of their arrays."""

    def one(first: Any, second: Any) -> Any:
        extra = (1,) * (np.ndim(second) - condition.ndim)
        where = namespace(condition, first, second).where
        return where(condition.reshape(condition.shape + extra), first, second)

    # A host loop selects single arrays at every step.
    return (
        one(chosen, otherwise)
        if type(otherwise) is np.ndarray
        else jax.tree.map(one, chosen, otherwise)
    )


def take(tree: Any, index: Any) -> Any:
    """Index every array of a tree."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def stacked(trees: Sequence[Any]) -> Any:
    """Trees of NumPy arrays as one, with a new first axis."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def typed_like(tree: Any, example: Any) -> Any:
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf, like.dtype), tree, example)


def if_any(flags: Any, function: Callable[[], Any], otherwise: Any) -> Any:
    """The function's result, which must be `otherwise` if no flag is set. A CPU then skips it."""
    if namespace(flags) is np:
        return function() if flags.any() else otherwise
    # An accelerator would stop, and wait for the host to choose.
    return jax.lax.cond(flags.any(), function, lambda: otherwise) if xla.on_cpu() else function()


def cut(array: Any, sizes: Sequence[int], axis: int = 0) -> list[Any]:
    """Consecutive pieces of these sizes."""
    if len(sizes) == 1:
        return [array]
    axis %= array.ndim
    if namespace(array) is jnp:
        return list(jax.lax.split(array, sizes, axis))
    ends, before = pairwise(accumulate(sizes, initial=0)), (slice(None),) * axis
    return [array[*before, start:stop] for start, stop in ends]  # a tenth of `np.split`'s time


def fitting(most: int, numbers_each: int) -> int:
    """`most` items for a batch, or the largest power of two of them that it has room for."""
    return min(most, 1 << max(BATCH_NUMBERS // max(numbers_each, 1), 1).bit_length() - 1)


def in_fixed_sizes(function: Callable, batch: Any, size: int = 0) -> Any:
    """Apply a compiled function to a batch of any length, padding it to few shapes."""
    leaves = jax.tree.leaves(batch)
    count, numbers = len(leaves[0]), sum(math.prod(leaf.shape[1:]) for leaf in leaves)
    size = fitting(size or (_LARGE if count > 2 * _LARGE else _SMALL), numbers)
    results = [
        function(jax.tree.map(partial(padded, start=start, size=size), batch))
        for start in range(0, max(count, 1), size)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def padded(array: np.ndarray, start: int, size: int) -> np.ndarray:
    """`size` rows from `start`. The last row is repeated, so a model only sees real inputs."""
    if not len(array):
        return np.zeros((size, *array.shape[1:]), array.dtype)
    if start + size <= len(array):
        return array[start : start + size]
    return array.take(np.arange(start, start + size), 0, mode="clip")


class Sum(NamedTuple):
    """Kahan's compensated sum. In float32, a plain one stops growing after 2²⁴ equal terms."""

    total: Any
    lost: Any

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = (), xp: Any = jnp) -> "Sum":
        return cls(xp.zeros(shape), xp.zeros(shape))

    def plus(self, term: Any) -> "Sum":
        term = term + self.lost
        total = self.total + term
        return Sum(total, term - (total - self.total))
