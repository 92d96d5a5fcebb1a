"""Capped base-stock, with its level and cap found by simulating every pair."""

import numpy as np

from steadyrl.problems import LostSales
from steadyrl.problems.heuristics import best_capped_base_stock

from .entrant import enter, offer


def solve(problem, seed, lead_time):
    level, cap = best_capped_base_stock(LostSales(lead_time))
    offer(lambda states, _: np.clip(level - states.sum(1), 0, cap), last=True)


if __name__ == "__main__":
    enter(solve)
