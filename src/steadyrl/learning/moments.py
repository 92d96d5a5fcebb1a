"""Running means and variances."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

# A deviation is never taken to be below this share of the mean, where float32 has only noise.
_RESOLUTION = 1e-5
_TINY = 1e-18


class Moments(NamedTuple):
    """The moments of recent batches. Until there are `window` of them, all count equally."""

    mean: Array
    variance: Array
    batches: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(jnp.zeros(shape), jnp.zeros(shape), jnp.zeros(()))

    @property
    def deviation(self) -> Array:
        """The standard deviation, kept safe to divide by."""
        return jnp.sqrt(self.variance) + _RESOLUTION * abs(self.mean) + _TINY

    def including(self, batch: Float[Array, "n ..."], window: float) -> "Moments":
        batches = jnp.minimum(self.batches + 1, window)
        weight, shift = 1 / batches, batch.mean(0) - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * batch.var(0)
        return Moments(self.mean + weight * shift, variance, batches)
