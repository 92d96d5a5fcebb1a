"""Helpers for code that runs both in NumPy, on the host, and in JAX, compiled."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is a JAX array, and `numpy` otherwise."""
    for array in arrays:
        # The first test is ten times quicker, and the host driver makes it at every step.
        if type(array) is not np.ndarray and isinstance(array, jax.Array):
            return jnp
    return np


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`where` over two trees. The condition covers the leading axes of their arrays."""

    def one(first: Any, second: Any) -> Any:
        extra = (1,) * (np.ndim(second) - np.ndim(condition))
        where = namespace(condition, first, second).where
        return where(condition.reshape(condition.shape + extra), first, second)

    return jax.tree.map(one, chosen, otherwise)


def take(tree: Any, index: Any) -> Any:
    """Index every array of a tree."""
    return jax.tree.map(lambda leaf: leaf[index], tree)
