"""The successive linear bandits of Zanette et al. (2019)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from ..model import Model, Step
from ..objectives import FiniteHorizon

_ACTIONS, _PRIZE = 100, 10.0
_ANGLES = 2 * np.pi * np.arange(_ACTIONS) / _ACTIONS
# Rounded, so that the axes are exactly e₁ and e₂.
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(15)


class BanditChain(Model):
    """Take a sure 10, or enter a row of bandits that pay only noise.

    State 0 is the start, and state t is the t-th bandit. The features of action k are the point at
    angle 2πk/100 on the unit circle. In a bandit, each action pays N(0, 1) and moves on. The start
    allows two actions: `left`, whose features are e₁, and `right`, whose features are e₂.
    """

    bandits: int = 50

    num_actions = _ACTIONS
    left, right = 0, _ACTIONS // 4

    def __check_init__(self) -> None:
        require_count("bandits", self.bandits)

    @property
    def objective(self) -> FiniteHorizon:
        return FiniteHorizon(self.bandits + 1)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array(0)

    def allowed(self, observation: Array) -> Array:
        actions = jnp.arange(_ACTIONS)
        return (observation > 0) | (actions == self.left) | (actions == self.right)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        leaves = (state == 0) & (action == self.left)
        reward = jnp.where(state > 0, jax.random.normal(key), _PRIZE * leaves)
        return Step(state + 1, reward, leaves | (state == self.bandits))

    def action_features(self, observations: np.ndarray, time: int) -> np.ndarray:
        return np.broadcast_to(_CIRCLE, (len(observations), *_CIRCLE.shape))
