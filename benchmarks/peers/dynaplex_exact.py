"""DynaPlex's exact solver on lost sales."""

import numpy as np
from dynaplex.exactsolver import ExactSolver
from dynaplex.modelling import FifoQueue, StateCategory
from dynaplex.models.lost_sales import State

from .dynaplex_model import lost_sales
from .entrant import enter, offer


def as_state(stock, *orders):
    pipeline = FifoQueue()
    for order in orders:
        pipeline.push_back(order)
    return State(stock, pipeline, StateCategory.AWAIT_ACTION)


def solve(problem, seed, lead_time):
    policy = ExactSolver(lost_sales(lead_time)).solve().get_policy()

    def act(states, _):
        return np.array([policy.get_action(as_state(*row)) for row in states.astype(int).tolist()])

    offer(act, last=True)


if __name__ == "__main__":
    enter(solve)
