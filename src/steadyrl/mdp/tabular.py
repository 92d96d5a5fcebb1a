"""Dynamic programming on listed states."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..errors import SteadyError
from ..objectives import Episodic, Objective
from .listing import TabularMdp
from .solvers import ROUNDING, MarkovChain, backward_pass, discounted_values, per_unit_time
from .transitions import Table, Transitions

# A linear solve takes a long-run average as the limit of discounted ones. Unlike relative values,
# these are defined when the states fall into separate classes.
VANISHING = 1 - 1e-9
# Episodes are solved with this discount. It changes no value that anyone reads, but among equally
# good actions prefers the one that gets there, so that a policy without a clock does not dither.
PROMPT = 1 - 1e-10
# Sweeps are cheap, but slow on a chain that mixes slowly; policy iteration takes over after these.
_SWEEPS, _IMPROVEMENTS = 1000, 1000
# Values aim at the first relative error. Below the second, that of float32, they count as exact.
_ACCURACY, _EXACT = 1e-10, 1e-6
# The relative error of a value from a linear solve.
_VALUE_ROUNDING = 1e-14
# With more steps to go than this, an episodic policy acts as at the start.
_LONGEST_CLOCK = 1024


class Optimum(NamedTuple):
    tables: list[Table]  # action values with 1, 2, ... steps to go
    values: Float[np.ndarray, " states"]  # of their greedy policy
    exact: bool = True  # whether those are


def tables_kept(objective: Objective) -> int:
    """The most tables of action values that a policy holds."""
    limit = objective.limit or 1
    return min(limit, _LONGEST_CLOCK) if isinstance(objective, Episodic) else limit


def solve_tabular(mdp: TabularMdp, objective: Objective) -> Optimum:
    if objective.limit:
        return _limited(mdp.transitions, objective, objective.limit)
    if not (objective.continuing and mdp.transitions.timed):
        return _stationary(mdp, objective.continuing)

    def per_step(transitions: Transitions) -> tuple[Optimum, float]:
        optimum = _stationary(mdp._replace(transitions=transitions), average=True)
        return optimum, float(mdp.start @ optimum.values)

    tolerance = _EXACT * _reward_scale(mdp.transitions, np.median(mdp.transitions.rewards))
    optimum, rate = per_unit_time(per_step, mdp.transitions, tolerance)
    return optimum._replace(values=np.full_like(optimum.values, rate))


def _limited(transitions: Transitions, objective: Objective, limit: int) -> Optimum:
    if isinstance(objective, Episodic):
        transitions = replace(transitions, discount=PROMPT)
    room, best = tables_kept(objective), transitions.best
    tables = backward_pass(
        transitions.rewards, lambda table, _: transitions.backup(best(table)), limit, room
    )
    return Optimum(tables, best(tables[-1]), exact=not len(tables) == room < limit)


def _stationary(mdp: TabularMdp, average: bool) -> Optimum:
    """Value iteration, and policy iteration where that is too slow or too coarse."""
    transitions = mdp.transitions
    sweep = partial(
        discounted_values,
        lambda values: transitions.best(transitions.backup(values)),
        discount=transitions.discount,
        endless=transitions.endless,
        sweeps=_SWEEPS,
    )
    tolerance = _ACCURACY * np.abs(transitions.best(transitions.rewards)).max()
    values, settled = sweep(np.zeros(len(mdp.start)), tolerance=tolerance)
    # A huge penalty loosens that tolerance and coarsens rounding, though the policy avoids it.
    rate = values.mean() if average else (1 - transitions.discount) * mdp.start @ values
    error = _EXACT * _reward_scale(transitions, rate)
    if settled and tolerance > error:
        values, settled = sweep(values, tolerance=error)
    table, exact = transitions.backup(values), True
    if settled and ROUNDING * np.ptp(values) <= error:
        values = np.full_like(values, values.mean()) if average else transitions.best(table)
    else:
        discounted = replace(transitions, discount=VANISHING) if average else transitions
        table, chain = _policy_iteration(discounted, mdp.start, transitions.greedy(table))
        values, exact = _long_run_averages(chain) if average else (transitions.best(table), True)
    return Optimum([table - average * (mdp.start @ transitions.best(table))], values, exact)


def _reward_scale(transitions: Transitions, rate: float | np.ndarray) -> float:
    """The size of a policy's reward per step, or of the smallest reward if that is larger."""
    sizes = np.abs(transitions.rewards)
    return max(abs(float(rate)), sizes.min(where=sizes > 0, initial=sizes.max()))


def _policy_iteration(
    transitions: Transitions, start: np.ndarray, actions: np.ndarray
) -> tuple[Table, MarkovChain]:
    """The optimal action values and their policy's chain, by improving on these actions."""
    for _ in range(_IMPROVEMENTS):
        taken = actions[:, None] == np.arange(transitions.rewards.shape[1])
        chain = MarkovChain(transitions, taken)
        values = chain.values(chain.rewards)
        table = transitions.backup(values)
        scale = _reward_scale(transitions, (1 - transitions.discount) * start @ values)
        rounding = _VALUE_ROUNDING * np.abs(transitions.backup(np.abs(values))[taken])
        improves = transitions.best(table) - table[taken] > _ACCURACY * scale + rounding
        if not improves.any():
            return table, chain
        actions = np.where(improves, transitions.greedy(table), actions)
    raise SteadyError(f"Policy iteration did not settle in {_IMPROVEMENTS} improvements.")


def _long_run_averages(chain: MarkovChain) -> tuple[Float[np.ndarray, " states"], bool]:
    """From each state, and whether the chain mixes fast enough for the vanishing discount to tell.

    A discounted average errs by 1 − γ times what is earned before the chain has mixed. Averaging
    it again takes that out, and a third time shows whether anything is left.
    """
    once = (1 - VANISHING) * chain.values(chain.rewards)
    twice = (1 - VANISHING) * chain.values(once)
    change = (1 - VANISHING) * chain.values(twice) - twice
    return twice, bool(np.abs(change).max() <= _EXACT * np.abs(once).max())
