"""Inventory with a lead time and lost sales (Zipkin, 2008)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy import special

from ..errors import require_count
from ..model import Step
from ..objectives import Average
from .demand import DemandModel
from .fields import require_choice, require_positive

_MEAN_DEMAND = 5.0
# The law of demand is cut where this much probability is left, far below any sampling error.
_TAIL = 1e-7
_LARGEST_DEMAND = 200


class LostSales(DemandModel):
    """Order stock that arrives `lead_time` periods later; unmet demand is lost.

    The state is the stock on hand after this period's arrival, then the orders on their way. A
    period costs 1 for each unit left and `penalty` for each unit of demand lost.

    No optimal order exceeds the newsvendor quantity for one period, or lifts stock plus pipeline
    above that for `lead_time` + 1 periods (Morton's bounds). Those are the allowed orders.
    """

    lead_time: int = 4
    penalty: float = 4.0
    demand: str = "poisson"

    objective = Average()

    def __check_init__(self) -> None:
        require_count("lead_time", self.lead_time)
        require_positive(penalty=self.penalty)
        require_choice("demand", self.demand, "poisson", "geometric")

    @property
    def num_actions(self) -> int:
        return self.newsvendor(1) + 1

    def demand_probabilities(self) -> np.ndarray:
        k = np.arange(_LARGEST_DEMAND)
        if self.demand == "poisson":
            law = np.exp(k * np.log(_MEAN_DEMAND) - _MEAN_DEMAND - special.gammaln(k + 1))
        else:
            law = (_MEAN_DEMAND / (1 + _MEAN_DEMAND)) ** k / (1 + _MEAN_DEMAND)
        law = law[: np.searchsorted(np.cumsum(law), 1 - _TAIL) + 1]
        return law / law.sum()

    def newsvendor(self, periods: int) -> int:
        """The best stock to meet the demand of so many periods at once."""
        total = np.ones(1)
        for _ in range(periods):
            total = np.convolve(total, self.demand_probabilities())
        return int(np.searchsorted(np.cumsum(total), self.penalty / (self.penalty + 1)))

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.zeros(self.lead_time, int)

    def allowed(self, observation: Array) -> Array:
        room = self.newsvendor(self.lead_time + 1) - observation.sum()
        return jnp.arange(self.num_actions) <= jnp.maximum(room, 0)

    def period(self, state: Array, order: Array, demand: Array) -> Step:
        left, lost = jnp.maximum(state[0] - demand, 0), jnp.maximum(demand - state[0], 0)
        after = jnp.append(state[1:], order).at[0].add(left)
        return Step(after, -(left + self.penalty * lost))
