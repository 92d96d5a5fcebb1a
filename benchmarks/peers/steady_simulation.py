"""`sr.evaluate` on lost sales, under a base-stock rule or under a network."""

import steadyrl as sr

from .entrant import enter, repeat
from .inventory import ORDERS, newsvendor


def solve(problem, seed, lead_time, policy, steps):
    model, level = sr.problems.LostSales(lead_time), newsvendor(lead_time + 1)

    def rule(stock):
        return (level - stock.sum()).clip(0, ORDERS - 1)

    policy = rule if policy == "rule" else sr.learn(model, steps=50_000, seed=seed).policy
    repeat(lambda: sr.evaluate(model, policy, seed, steps=steps).steps)


if __name__ == "__main__":
    enter(solve)
