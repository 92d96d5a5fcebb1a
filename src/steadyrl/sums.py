"""Sums that stay right in float32, however many terms they have."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain one stops growing after about 2²⁴ equal terms."""

    total: Array
    lost: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> "Sum":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, term: Array) -> "Sum":
        term = term + self.lost
        total = self.total + term
        return Sum(total, term - (total - self.total))
