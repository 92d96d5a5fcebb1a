"""One product with a slow, cheap supplier and a quick, dear one."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..errors import require_count
from ..model import Step
from ..objectives import Average
from ..spaces import Integers
from .demand import DemandModel
from .fields import require_positive

LARGEST_DEMAND, HOLDING_COST = 4, 5.0


class DualSourcing(DemandModel):
    """Order by express, at once and for a `premium` a unit, or regularly with a `lead_time`.

    The state is the stock after this period's arrival, then the regular orders on their way. Demand
    is uniform from 0 to 4. A period costs 5 for each unit left and `penalty` for each one owed.
    """

    lead_time: int = 6
    premium: float = 10.0
    penalty: float = 95.0

    objective = Average()
    action_space: ClassVar = {
        "express": Integers(0, 2 * LARGEST_DEMAND),
        "regular": Integers(0, LARGEST_DEMAND),
    }

    def __check_init__(self) -> None:
        require_count("lead_time", self.lead_time)
        require_positive(premium=self.premium, penalty=self.penalty)

    def demand_probabilities(self) -> np.ndarray:
        return np.full(LARGEST_DEMAND + 1, 1 / (LARGEST_DEMAND + 1))

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.lead_time, int)

    def period(self, state: Array, order: dict[str, Array], demand: Array) -> Step:
        left = state[0] + order["express"] - demand
        cost = self.premium * order["express"] + jnp.maximum(
            HOLDING_COST * left, -self.penalty * left
        )
        return Step(jnp.append(state[1:], order["regular"]).at[0].add(left), -cost)
