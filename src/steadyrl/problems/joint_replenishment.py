"""Several products that share the fixed cost of a delivery."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from ..model import Model, Step
from ..objectives import Average
from ..spaces import Integers
from .fields import require_positive

LARGEST_ORDER = 20


class JointReplenishment(Model):
    """Order any of several products, for a shared fixed cost and one for each product ordered.

    Orders arrive at once. Demands are Poisson, with means from 1 to 3. A period costs 1 for each
    unit left and `penalty` for each one owed.
    """

    products: int = 4
    delivery_cost: float = 30.0
    product_cost: float = 3.0
    penalty: float = 9.0

    objective = Average()

    def __check_init__(self) -> None:
        require_count("products", self.products)
        require_positive(
            delivery_cost=self.delivery_cost, product_cost=self.product_cost, penalty=self.penalty
        )

    @property
    def action_space(self) -> Integers:
        return Integers(0, LARGEST_ORDER, shape=self.products)

    @property
    def mean_demands(self) -> np.ndarray:
        return np.linspace(1, 3, self.products)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.products, int)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        left = state + action - jax.random.poisson(key, self.mean_demands)
        fixed = self.delivery_cost * action.any() + self.product_cost * jnp.count_nonzero(action)
        return Step(left, -fixed - jnp.maximum(left, -self.penalty * left).sum())
