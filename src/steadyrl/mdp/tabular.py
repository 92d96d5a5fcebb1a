"""Dynamic programming on all the states that a model can reach."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..approximation.rows import RowIndex
from ..errors import SteadyError
from ..objectives import Episodic, Objective
from ..simulation.layout import Rows
from ..simulation.simulator import Simulator
from .fixed_point import count_down, discounted_values
from .transitions import Scenarios, Starts, Table, Transitions, branch_out, joined

# Average reward is solved as this discount, which is right to eight digits for a chain that mixes
# quickly, and unlike relative values is defined when the states fall into separate classes.
_VANISHING = 1 - 1e-9
# Episodes are solved with this discount. It changes no value that anyone reads, but among equally
# good actions prefers the one that gets there, so that a policy without a clock does not dither.
PROMPT = 1 - 1e-10
# Sweeps are cheap, but slow on a chain that mixes slowly; policy iteration takes over after these.
_SWEEPS, _IMPROVEMENTS = 1000, 1000
_ACCURACY = 1e-10
# States that are expanded between two checks of the limits.
_BATCH = 8192
# With more steps to go than this, an episodic policy acts as at the start.
_LONGEST_CLOCK = 1024


class TabularMdp(NamedTuple):
    """A finite MDP. States beyond the objective's step limit come last, and have no branches."""

    states: Rows
    branches: Transitions
    start: np.ndarray  # the chance of starting in each state


def close(
    simulator: Simulator,
    starts: Starts,
    others: Rows,
    scenarios: Scenarios | None,
    fits: Callable[[int, int], bool],
) -> TabularMdp | None:
    """Add successors to the first states and some `others` until none is new.

    Gives up as soon as `fits(states found, steps from the start)` is false.
    """
    index = RowIndex(simulator.layout.width)
    first = index.add(starts.states)
    index.add(others)
    limit = simulator.spec.objective.limit
    parts, done, depth = [], 0, 0
    while done < len(index) and depth != limit:
        for batch in np.array_split(index.rows[done:], 1 + (len(index) - done) // _BATCH):
            if not fits(len(index), depth):
                return None
            parts.append(branch_out(simulator, batch, scenarios, index))
            done += len(batch)
        depth += 1
    branches = joined(parts, len(index))
    branches = branches._replace(chances=branches.chances[:, :done])
    return TabularMdp(index.rows[:done], branches, np.bincount(first, starts.chances, done))


def tables_kept(objective: Objective) -> int:
    """The most tables of action values that a policy holds."""
    limit = objective.limit or 1
    return min(limit, _LONGEST_CLOCK) if isinstance(objective, Episodic) else limit


def count_outcomes(simulator: Simulator, states: Rows) -> int:
    """How many outcomes the model lists for an action, padding included."""
    first = states[:1]
    return simulator.outcomes(first, simulator.view(first).allowed.argmax(1))[1].size


def solve_tabular(simulator: Simulator, mdp: TabularMdp) -> tuple[list[Table], np.ndarray]:
    """The optimal action values with 1, 2, ... steps to go, and the optimal value of each state."""
    objective, branches = simulator.spec.objective, mdp.branches
    if objective.limit is None:
        tables = [_stationary(mdp, objective)]
    else:
        tables = _backward(branches, objective)
    values = branches.best(tables[-1])
    if objective.continuing:
        tables, values = [tables[0] - mdp.start @ values], values * (1 - _VANISHING)
    return tables, values


def _backward(branches: Transitions, objective: Objective) -> list[Table]:
    """Action values with 1, 2, ... steps to go, until the limit or until they stop changing."""
    discount = PROMPT if isinstance(objective, Episodic) else objective.discount
    return count_down(
        branches.rewards,
        lambda table, _: branches.backup(branches.best(table), discount),
        objective.limit or 1,
        tables_kept(objective),
    )


def _stationary(mdp: TabularMdp, objective: Objective) -> Table:
    branches, average = mdp.branches, objective.continuing
    discount = _VANISHING if average else objective.discount
    restart = mdp.start * average

    def backup(values: np.ndarray) -> Table:
        return branches.backup(values, discount, float(restart @ values))

    tolerance = _ACCURACY * np.abs(branches.rewards).max()
    values, settled = discounted_values(
        lambda values: branches.best(backup(values)),
        np.zeros(len(restart)),
        discount,
        endless=average or not branches.ends.any(),
        tolerance=tolerance,
        sweeps=_SWEEPS,
    )
    if settled:
        return backup(values)
    states = np.arange(len(values))
    actions = np.where(branches.allowed, backup(values), -np.inf).argmax(1)
    for _ in range(_IMPROVEMENTS):
        table = backup(_policy_values(branches, actions, discount, restart))
        regret = branches.best(table) - table[states, actions]
        improves = regret > tolerance + 1e-14 * np.abs(table).max()
        if not improves.any():
            return table
        actions = np.where(improves, np.where(branches.allowed, table, -np.inf).argmax(1), actions)
    raise SteadyError(f"Policy iteration did not settle in {_IMPROVEMENTS} improvements.")


def _policy_values(
    branches: Transitions, actions: np.ndarray, discount: float, restart: np.ndarray
) -> np.ndarray:
    """Solve for a policy's values. One more unknown, the value of a restart, keeps this sparse."""
    pairs = np.arange(len(actions)) * branches.rewards.shape[1] + actions
    ends = sparse.csr_array(discount * branches.ends.reshape(-1, 1)[pairs])
    flow = sparse.block_array(
        [[discount * branches.chances[pairs], ends], [sparse.csr_array(restart[None]), None]]
    )
    system = sparse.csc_array(sparse.eye_array(len(actions) + 1) - flow)
    return np.asarray(spsolve(system, np.append(branches.rewards.ravel()[pairs], 0)))[:-1]
