"""Stock at several stages in series (Clark and Scarf, 1960)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from ..model import Model, Step
from ..objectives import Average
from ..spaces import Reals
from .fields import require_positive

MEAN_DEMAND, DEMAND_DEVIATION = 5.0, 1.5
_LARGEST_SHIPMENT = 15.0


class Serial(Model):
    """Ship stock down a chain of `stages`, of which the first meets the demand.

    A shipment can be sent on or sold two periods later. Holding a unit costs 1 a period at the
    first stage, and half as much at each one above it. A backorder costs `penalty` a period.
    """

    stages: int = 4
    penalty: float = 9.0

    objective = Average()

    def __check_init__(self) -> None:
        require_count("stages", self.stages)
        require_positive(penalty=self.penalty)

    @property
    def action_space(self) -> Reals:
        return Reals(0, _LARGEST_SHIPMENT, shape=self.stages)

    @property
    def holding_costs(self) -> np.ndarray:
        return 0.5 ** np.arange(self.stages)

    def reset(self, key: PRNGKeyArray) -> dict[str, Array]:
        return dict.fromkeys(("stock", "coming"), jnp.full(self.stages, MEAN_DEMAND))

    def allowed(self, state: dict[str, Array]) -> tuple[float, Array]:
        return 0, jnp.append(state["stock"][1:], _LARGEST_SHIPMENT)

    def step(self, key: PRNGKeyArray, state: dict[str, Array], action: Array) -> Step:
        demand = jnp.maximum(MEAN_DEMAND + DEMAND_DEVIATION * jax.random.normal(key), 0)
        left = state["stock"] - jnp.append(demand, action[:-1])
        cost = jnp.maximum(left, 0) @ self.holding_costs + self.penalty * jnp.maximum(-left[0], 0)
        return Step({"stock": left + state["coming"], "coming": action}, -cost)
