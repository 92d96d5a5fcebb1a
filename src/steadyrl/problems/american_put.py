"""The American put of Longstaff and Schwartz (2001)."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..objectives import FiniteHorizon
from .fields import require_positive
from .option import BermudanOption, exercise_dates, lognormal_move

_STRIKE, _RATE, _DATES_PER_YEAR = 40.0, 0.06, 50


class AmericanPut(BermudanOption):
    """Choose when to sell one asset at 40, on one of 50 dates a year."""

    spot: float = 36.0
    volatility: float = 0.2
    years: float = 1.0

    def __check_init__(self) -> None:
        require_positive(spot=self.spot, volatility=self.volatility, years=self.years)

    @property
    def objective(self) -> FiniteHorizon:
        return exercise_dates(self.years, _DATES_PER_YEAR, _RATE)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.full(1, self.spot, float)

    def payoff(self, prices: Array) -> Array:
        return jnp.maximum(_STRIKE - prices[0], 0)

    def move(self, key: PRNGKeyArray, prices: Array) -> Array:
        return lognormal_move(key, prices, _RATE, self.volatility, 1 / _DATES_PER_YEAR)
