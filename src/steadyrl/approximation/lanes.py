"""Reductions over arrays that hold one query per lane, with the lanes on the last axis.

XLA's CPU backend turns a reduction into one vectorised loop over lanes only if it leaves it fused
with the arithmetic that feeds it. `jnp.sum` and `jnp.argmax` are several times slower here.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

# XLA splits any longer reduction into a tree, and stores the whole product that feeds it.
LONGEST_FUSED = 32


def dot(left: Array, right: Array, axis: int = 0) -> Array:
    """Sum the broadcast product of two arrays along an axis."""
    terms = left * right

    def partial_sum(start: int) -> Array:
        stop = min(start + LONGEST_FUSED, terms.shape[axis])
        part = lax.slice_in_dim(terms, start, stop, axis=axis)
        # XLA hands a recognisable sum to a library kernel, which cannot fuse.
        return lax.reduce(part, np.zeros((), part.dtype), lambda x, y: x - (-y), (axis,))

    starts = range(0, terms.shape[axis], LONGEST_FUSED)
    return functools.reduce(operator.add, map(partial_sum, starts))


def best(scores: Array) -> tuple[Array, Array]:
    """Each lane's highest score and its row, provided that the score is positive.

    Positive floats sort like their bits. With the row written over the lowest bits, one maximum of
    integers finds both, at the price of those bits of precision.
    """
    integer = np.dtype(f"i{scores.dtype.itemsize}")
    low_bits = (1 << (len(scores) - 1).bit_length()) - 1
    rows = lax.broadcasted_iota(integer, scores.shape, 0)
    keys = lax.bitcast_convert_type(scores, integer) & ~low_bits | rows
    key = keys.max(axis=0)
    return lax.bitcast_convert_type(key & ~low_bits, scores.dtype), (key & low_bits).astype("i4")


def pick(array: Array, rows: Array, axis: int = 0) -> Array:
    """Take from `axis` a different row in each lane. An array of one lane is shared by all."""
    if array.shape[-1] == 1:
        return take(array[..., 0], rows, axis)
    return jax.vmap(functools.partial(take, axis=axis), in_axes=-1, out_axes=-1)(array, rows)


def take(array: ArrayLike, rows: Array, axis: int = 0) -> Array:
    """`jnp.take` for rows that are known to exist."""
    at = jnp.asarray(array).at[(*[slice(None)] * axis, rows)]
    return at.get(mode="promise_in_bounds", wrap_negative_indices=False)
