"""The call on the dearest of several assets (Andersen and Broadie, 2004)."""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from .fields import require_positive
from .option import BermudanOption, exercise_dates, lognormal_move

_STRIKE, _RATE, _DIVIDEND, _VOLATILITY = 100.0, 0.05, 0.10, 0.2
_YEARS, _DATES_PER_YEAR = 3, 3


class MaxCall(BermudanOption):
    """Choose when to buy the dearest of some independent assets at 100, within three years."""

    assets: int = 2
    spot: float = 100.0

    objective = exercise_dates(_YEARS, _DATES_PER_YEAR, _RATE)

    def __check_init__(self) -> None:
        require_count("assets", self.assets)
        require_positive(spot=self.spot)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.full(self.assets, self.spot, float)

    def features(self, observation: Array) -> Array:
        # The assets are alike, so only their ranking matters.
        return jnp.sort(observation)

    def payoff(self, prices: Array) -> Array:
        return jnp.maximum(prices.max() - _STRIKE, 0)

    def move(self, key: PRNGKeyArray, prices: Array) -> Array:
        return lognormal_move(key, prices, _RATE - _DIVIDEND, _VOLATILITY, 1 / _DATES_PER_YEAR)
