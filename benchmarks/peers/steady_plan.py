"""`sr.plan` with its defaults. It offers its best policy after each round, and then its result."""

from functools import partial

import steadyrl as sr
from benchmarks import textbook
from steadyrl import plan
from steadyrl.problems import BUILT_IN
from steadyrl.storage.checkpoints import Checkpointer

from .entrant import enter, offer


def act(policy, rows, time):
    return policy.act(policy.observer.layout.unpack(rows.reshape(len(rows), -1)), time)


class Offering(Checkpointer):
    """Takes the place of the checkpoints, which are handed the best policy so far."""

    def keep(self, state, policy):
        if policy is not None and policy is not self.policy:
            offer(partial(act, policy), state.calls)
        self.policy = policy


class Watched(sr.Auto):
    def init(self, job):
        job.checkpointer = Offering()


def solve(problem, seed, **settings):
    model = (BUILT_IN.get(problem) or getattr(textbook, problem))(**settings)
    result = plan(model, Watched(), seed=seed)
    offer(partial(act, result.policy), result.samples, last=True)


if __name__ == "__main__":
    enter(solve)
