"""The default learner on Gymnasium's own environment, which Stable-Baselines3 gets too."""

import steadyrl as sr

from .entrant import enter
from .steady_learn import learn


def solve(problem, seed, environment, every):
    learn(sr.from_gymnasium(environment), seed, every)


if __name__ == "__main__":
    enter(solve)
