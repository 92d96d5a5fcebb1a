"""The smallest problem on which least squares diverges (Tsitsiklis and Van Roy, 1996)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from ..model import Model, Step
from ..objectives import FiniteHorizon


class TwoState(Model):
    """Predict a value of 0 from noisy rewards, with one feature that doubles along the way.

    State 1 moves to state 2, which stays with probability 0.99 and otherwise ends. Rewards are ±½
    with equal chance. There is one action, and a state's number is its feature.
    """

    horizon: int = 50

    num_actions = 1
    stay = 0.99

    def __check_init__(self) -> None:
        require_count("horizon", self.horizon)

    @property
    def objective(self) -> FiniteHorizon:
        return FiniteHorizon(self.horizon)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array(1)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        coin, chance = jax.random.uniform(key, (2,))
        reward = jnp.where(coin < 0.5, 0.5, -0.5)
        return Step(jnp.array(2), reward, (state == 2) & (chance >= self.stay))

    def action_features(self, observations: np.ndarray, time: int) -> np.ndarray:
        return observations[:, None, None]
