"""Inventory that expires (De Moor, Gijsbrechts and Boute, 2022)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy import special

from ..errors import require_count
from ..model import Step
from ..objectives import Discounted
from .demand import DemandModel
from .fields import require_choice

_ORDER_COST, _SHORTAGE_COST, _WASTE_COST, _HOLDING_COST = 3.0, 5.0, 7.0, 1.0
# Demand is gamma with mean 4 and coefficient of variation 0.5: shape 4 and scale 1.
_DEMAND_SHAPE = 4.0
# Larger demands have a probability of 1e-8 in all.
_LARGEST_DEMAND = 26


class Perishable(DemandModel):
    """Order 0 to 10 units that arrive next period and keep for `life` periods.

    The state is the stock by age, newest first. Customers take the newest (`lifo`) or the oldest
    (`fifo`) units.
    """

    life: int = 2
    issuing: str = "lifo"

    num_actions = 11
    objective = Discounted(0.99)

    def __check_init__(self) -> None:
        require_count("life", self.life)
        require_choice("issuing", self.issuing, "lifo", "fifo")

    def demand_probabilities(self) -> np.ndarray:
        below = special.gammainc(_DEMAND_SHAPE, np.arange(_LARGEST_DEMAND) + 0.5)
        return np.diff(below, prepend=0.0, append=1.0)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.life, int)

    def period(self, state: Array, order: Array, demand: Array) -> Step:
        direction = 1 if self.issuing == "lifo" else -1
        queue = state[::direction]
        left = jnp.clip(jnp.cumsum(queue) - demand, 0, queue)[::direction]
        cost = (
            _ORDER_COST * order
            + _SHORTAGE_COST * jnp.maximum(demand - state.sum(), 0)
            + _WASTE_COST * left[-1]
            + _HOLDING_COST * left[:-1].sum()
        )
        return Step(jnp.append(order, left[:-1]), -cost)
