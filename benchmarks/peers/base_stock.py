"""Capped base-stock, with its level and cap found by simulating every pair."""

import numpy as np

from steadyrl.problems import LostSales
from steadyrl.problems.heuristics import heuristics

from .entrant import enter, offer


def solve(problem, seed, lead_time):
    level, cap = heuristics(LostSales(lead_time))[0].rule.keywords.values()
    offer(lambda states, _: np.clip(level - states.sum(1), 0, cap), last=True)


if __name__ == "__main__":
    enter(solve)
