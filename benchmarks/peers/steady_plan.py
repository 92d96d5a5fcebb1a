"""`sr.plan` with its defaults. It offers its best policy after each round, and then its result."""

from dataclasses import replace

import steadyrl as sr

from .entrant import enter, offer


class Offering:
    """Takes the place of the checkpoints, which are handed the best policy so far."""

    def keep(self, standing, policy):
        if policy is not None:
            offer(policy.act, standing.calls)


class Watched(sr.Lavier):
    def solve(self, job):
        return super().solve(replace(job, checkpointer=Offering()))


def solve(problem, seed, **settings):
    result = sr.plan(sr.problems.BUILT_IN[problem](**settings), Watched(), seed=seed)
    offer(result.policy.act, result.samples, last=True)


if __name__ == "__main__":
    enter(solve)
