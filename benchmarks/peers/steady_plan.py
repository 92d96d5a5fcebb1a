"""`sr.plan` with its defaults. It offers its best policy after each round, and then its result."""

import steadyrl as sr
from steadyrl.storage.checkpoints import Checkpointer

from .entrant import enter, offer


class Offering(Checkpointer):
    """Takes the place of the checkpoints, which are handed the best policy so far."""

    def keep(self, state, policy):
        if policy is not None and policy is not self.policy:
            offer(policy.act, state.calls)
        self.policy = policy


class Watched(sr.Auto):
    def init(self, job):
        job.checkpointer = Offering()


def solve(problem, seed, **settings):
    result = sr.plan(sr.problems.BUILT_IN[problem](**settings), Watched(), seed=seed)
    offer(result.policy.act, result.samples, last=True)


if __name__ == "__main__":
    enter(solve)
