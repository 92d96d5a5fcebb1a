"""Fitted Q-iteration with extra trees (Ernst, Geurts and Wehenkel, 2005), on lost sales.

It has the access that `plan` has: from each state it tries every order, under the same demands.
States follow the policy, and one forest fits all orders' values, so that their noise cancels.
"""

import itertools

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from .entrant import enter, offer
from .inventory import MEAN_DEMAND, ORDERS, QUANTILES, Inventory

STATES, DEMANDS, TREES, LEAF, DISCOUNT, EXPLORATION = 4000, 4, 20, 8, 0.95, 0.2
# The share of states emptied in each iteration. Without it, the policy can forget how to start.
RESTARTS = 0.02


def features(states):
    """Running totals of stock and orders, since trees cannot add."""
    return np.cumsum(states, -1).reshape(-1, states.shape[-1])


def solve(problem, seed, lead_time):
    rng, inventory = np.random.default_rng(seed), Inventory(lead_time)
    forest = ExtraTreesRegressor(TREES, min_samples_leaf=LEAF, random_state=seed)
    states, shape = rng.integers(ORDERS, size=(STATES, lead_time)), (STATES, ORDERS, DEMANDS)

    def act(states, _=None):
        return inventory.permitted(states, forest.predict(features(states)).argmax(1))

    for iteration in itertools.count(1):
        strata = (np.arange(DEMANDS) + rng.random((STATES, 1, DEMANDS))) / DEMANDS
        after, targets = inventory.period(
            np.broadcast_to(states[:, None, None], (*shape, lead_time)),
            np.arange(ORDERS)[:, None],
            np.searchsorted(QUANTILES, strata),
        )
        if iteration > 1:
            targets = targets + DISCOUNT * forest.predict(features(after)).max(1).reshape(shape)
        forest.fit(features(states), targets.mean(2))
        offer(act, iteration * targets.size)
        # Values say nothing about an order until it has had time to arrive.
        explores = rng.random(STATES) < max(EXPLORATION, 1 - iteration / (3 * lead_time))
        orders = np.where(explores, rng.integers(ORDERS, size=STATES), act(states))
        states, _ = inventory.period(states, orders, rng.poisson(MEAN_DEMAND, STATES))
        states[rng.random(STATES) < RESTARTS] = 0


if __name__ == "__main__":
    enter(solve)
