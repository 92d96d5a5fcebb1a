"""Lost sales for the peers, in NumPy or JAX, with the bounds on orders that our model has."""

import numpy as np
from scipy import special

MEAN_DEMAND, PENALTY = 5, 4


def distribution(periods):
    """The chance that so many periods' demand is at most 0, 1, 2 and so on."""
    return special.pdtr(np.arange(6 * MEAN_DEMAND * periods), MEAN_DEMAND * periods)


def newsvendor(periods):
    return int(np.searchsorted(distribution(periods), PENALTY / (PENALTY + 1)))


ORDERS, QUANTILES = newsvendor(1) + 1, distribution(1)


class Inventory:
    """States are on the last axis: the stock, then the orders on their way."""

    def __init__(self, lead_time):
        self.most = newsvendor(lead_time + 1)

    def permitted(self, states, orders):
        return (self.most - states.sum(-1)).clip(0, orders)

    def period(self, states, orders, demands):
        """The next states and the rewards, for lead times from 2."""
        xp, surplus = states.__array_namespace__(), states[..., 0] - demands
        left, orders = xp.maximum(surplus, 0), self.permitted(states, orders)
        parts = (left + states[..., 1])[..., None], states[..., 2:], orders[..., None]
        return xp.concatenate(parts, -1), -left - PENALTY * (left - surplus)
