"""mdpax's value iteration. It offers a policy after each sweep, and extracts it off the clock."""

from functools import cache

import jax
import numpy as np
from mdpax.problems.perishable_inventory.de_moor_single_product import (
    DeMoorSingleProductPerishable,
)
from mdpax.solvers.value_iteration import ValueIteration

from .entrant import enter, offer

# Where our model cuts the law of demand. mdpax's default of 100 makes four times the work.
LARGEST_DEMAND = 26


def greedy(solver):
    orders = cache(lambda: np.asarray(solver._extract_policy())[:, 0])
    shape = (solver.problem.n_actions,) * solver.problem.max_useful_life
    return lambda states, _: orders()[np.ravel_multi_index(states.T, shape)]


def solve(problem, seed, life):
    # The solver does this too, but only after the problem has built its tables.
    jax.config.update("jax_enable_x64", True)
    model = DeMoorSingleProductPerishable(max_useful_life=life, max_demand=LARGEST_DEMAND)
    solver = ValueIteration(model, gamma=0.99, verbose=0)
    transitions, steps = model.n_states * model.n_actions * model.n_random_events, 0
    while True:
        # `solve` would extract a policy at every call, which doubles the work.
        solver.values, span = solver._iteration_step()
        steps += transitions
        offer(greedy(solver), steps, last=bool(span < solver.conv_threshold))


if __name__ == "__main__":
    enter(solve)
