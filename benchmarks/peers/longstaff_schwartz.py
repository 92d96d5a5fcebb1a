"""Longstaff–Schwartz regression on the quadratics of the sorted prices."""

from benchmarks.stopping import Option

from .entrant import enter, offer

PATHS = 100_000


def solve(problem, seed, assets):
    option = Option.max_call(assets, 100)
    rule = option.longstaff_schwartz(option.paths(PATHS, seed))
    offer(rule, PATHS * option.dates, last=True)


if __name__ == "__main__":
    enter(solve)
