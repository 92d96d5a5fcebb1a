"""Options that may be exercised on fixed dates, on assets in geometric Brownian motion."""

import math
from abc import abstractmethod

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import FiniteHorizon


class BermudanOption(Model):
    """The state is the assets' prices. Stage t is the t-th exercise date, and stage 0 is today."""

    num_actions = 2
    action_values = ("hold", "exercise")

    @abstractmethod
    def payoff(self, prices: Array) -> Array: ...

    @abstractmethod
    def move(self, key: PRNGKeyArray, prices: Array) -> Array:
        """The prices at the next date."""

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        exercised = action == 1
        return Step(self.move(key, state), jnp.where(exercised, self.payoff(state), 0), exercised)


def exercise_dates(years: float, per_year: int, rate: float) -> FiniteHorizon:
    return FiniteHorizon(round(years * per_year) + 1, math.exp(-rate / per_year))


def lognormal_move(
    key: PRNGKeyArray, prices: Array, drift: float, volatility: float, years: float
) -> Array:
    noise = volatility * math.sqrt(years) * jax.random.normal(key, prices.shape)
    return prices * jnp.exp((drift - volatility**2 / 2) * years + noise)
