"""Quicker code for the random draws in a traced model.

On a CPU, JAX runs Threefry as a loop that nothing fuses with, and draws a Poisson count in two more
loops around that. Written out, the same bits come five times sooner, and the count fifty times.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn
from jax.scipy.special import ndtri

from .noise import as_key

# Threefry-2x32-20 (Salmon et al., 2011).
_ROTATIONS, _PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), 0x1BD11BDA
# Below this mean, so many terms hold all but 1e-9 of a Poisson law. Above it, a series errs by at
# most 3e-5 in any probability.
_SMALL_MEAN, _TERMS = 12.0, 39


def replacement(equation: JaxprEqn, inner: list[JaxprEqn]) -> Callable[..., Any] | None:
    """A quicker function with the same law as a draw from one key, if there is one.

    `inner` are the equations within it.
    """
    name = equation.params.get("name") or equation.primitive.name
    key, result = equation.invars[0].aval, equation.outvars[0].aval
    shape, dtype = getattr(result, "shape", ()), getattr(result, "dtype", None)
    if str(key) != "key<fry>[]":
        return None
    if name == "random_bits" and dtype == np.uint32:
        return lambda key: _bits(key, shape)
    if name == "random_split":
        return lambda key: as_key(jnp.stack(_threefry(key, shape), -1))
    # Means that were mapped over with one key share their noise, which is then of another shape.
    noise = {part.params["shape"] for part in inner if part.primitive.name == "random_bits"}
    if name in ("_poisson", "random_poisson") and noise <= {shape}:
        return lambda key, mean: poisson(_bits(key, shape), mean).astype(dtype)
    return None


@jax.jit
def poisson(bits: jax.Array, mean: jax.Array) -> jax.Array:
    """The count that is exceeded with the probability `bits` / 2³². It rises with the mean."""
    mean, tail = jax.lax.stop_gradient(mean), _share(bits)
    small = jnp.minimum(mean, _SMALL_MEAN)
    terms = [jnp.exp(-small)]
    for count in range(1, _TERMS):
        terms.append(terms[-1] * (small * (1 / count)))
    counted, beyond = jnp.zeros_like(tail), 0.0
    for term in terms[:0:-1]:
        beyond += term
        counted += tail < beyond
    # The Cornish–Fisher series of Giles (2016), "Algorithm 955", around a normal quantile w.
    w = jnp.where(tail < 0.5, -1, 1) * ndtri(_share(jnp.minimum(bits, ~bits)))
    large, square = jnp.maximum(mean, _SMALL_MEAN), w * w
    root, whole = jnp.sqrt(large), jnp.floor(large)
    offset = large - whole + root * w + (2 + square) / 6 - w * (2 + square) / (72 * root)
    offset += (-8 / 405 + square * (7 / 810 + square / 270)) / large
    found = jnp.where(mean < _SMALL_MEAN, counted, jnp.maximum(whole + jnp.floor(offset), 0))
    return jnp.where(mean >= 0, found, -1)  # as JAX answers a mean that is negative or NaN


def _share(bits: jax.Array) -> jax.Array:
    return (bits.astype(np.float32) + 0.5) * 2.0**-32


def _bits(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    first, second = _threefry(key, shape)
    return first ^ second


def _threefry(key: jax.Array, shape: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
    """The hash of the counts 0, 1, 2 and so on."""
    counts = jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape)
    return _hash(jax.random.key_data(key), counts)


@jax.jit
def _hash(key: jax.Array, counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    words = key[0], key[1], key[0] ^ key[1] ^ np.uint32(_PARITY)
    first, second = words[0], words[1] + counts
    for group in range(1, 6):
        for rotation in _ROTATIONS[1 - group % 2]:
            first += second
            second = first ^ (second << rotation | second >> 32 - rotation)
        first += words[group % 3]
        second += words[(group + 1) % 3] + np.uint32(group)
    return first, second
