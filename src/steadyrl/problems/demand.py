"""Inventory models, whose only noise is one whole-number demand."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step


class DemandModel(Model):
    """Derives `step` and `outcomes` from one period's dynamics and the law of demand."""

    @abstractmethod
    def demand_probabilities(self) -> np.ndarray:
        """The probability of a demand of 0, 1, 2 and so on."""

    @abstractmethod
    def period(self, state: Array, order: Any, demand: Array) -> Step: ...

    def step(self, key: PRNGKeyArray, state: Array, action: Any) -> Step:
        below = np.cumsum(self.demand_probabilities())[:-1]
        return self.period(state, action, jnp.sum(jax.random.uniform(key) >= below))

    def outcomes(self, state: Array, action: Any) -> tuple[Step, Array]:
        probabilities = jnp.asarray(self.demand_probabilities())
        demands = jnp.arange(len(probabilities))
        return jax.vmap(self.period, (None, None, 0))(state, action, demands), probabilities
