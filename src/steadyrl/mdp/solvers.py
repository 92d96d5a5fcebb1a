"""Solving Bellman's equation: backward from a step limit, by sweeps, or as a linear system.

An *operator* is `Transitions.backup` after an approximator, which values the successors from the
last iterate: a table looks them up, LAVIER interpolates, and least squares regresses.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse import linalg

from ..errors import SteadyError
from .transitions import Table, Transitions

Operator = Callable[[np.ndarray], np.ndarray]
Solution = TypeVar("Solution")

# Sweeps between extrapolations: enough to pin down the few slowest modes.
_CYCLE = 16
# A sweep moves this share of the way, which lets periodic chains settle.
_DAMPING = 0.9
# Sweeps are running away once the residual is this many times its lowest.
_RUNAWAY = 100.0
# A residual this small beside the values is rounding.
ROUNDING = 1e-13
# GMRES stops at this relative residual, and keeps at most so many directions.
_RESIDUAL, _DIRECTIONS = 1e-10, 500
# A dense solve is quicker than a sparse one up to about this many states.
_DENSE_STATES = 200
# Several times as many as a rate per unit of time needs.
_SECANTS = 40


class FixedPoint(NamedTuple):
    values: np.ndarray
    settled: bool


def fixed_point(operator: Operator, start: np.ndarray, tolerance: float, sweeps: int) -> FixedPoint:
    """Iterate until no value changes by more than `tolerance`, or `sweeps` are spent.

    After each cycle, the mix of its iterates with the least residual is tried (reduced-rank
    extrapolation). It is kept only if it helps, so a contraction still converges.
    """
    values, lowest = start, np.inf
    change = operator(values) - values
    for _ in range(max(sweeps // _CYCLE, 1)):
        iterates, changes = [], []
        for _ in range(_CYCLE):
            size = np.abs(change).max()
            if size <= tolerance + ROUNDING * np.abs(values).max():
                return FixedPoint(values + change, True)
            if not size < _RUNAWAY * lowest:
                return FixedPoint(values, False)
            lowest = min(lowest, size)
            iterates.append(values)
            changes.append(change)
            values = values + _DAMPING * change
            change = operator(values) - values
        slopes = (np.array(changes) - change).reshape(_CYCLE, -1)
        mix = np.linalg.lstsq(slopes.T, -change.ravel(), 1e-11)[0]
        leap = values + np.tensordot(mix, np.array(iterates) - values, 1)
        after = operator(leap) - leap
        shrinks = np.linalg.norm(after) < np.linalg.norm(change)
        if shrinks and np.abs(after).max() <= np.abs(changes[0]).max():
            values, change = leap, after
    return FixedPoint(values, False)


def discounted_values(
    operator: Operator,
    start: np.ndarray,
    discount: float,
    *,
    endless: bool,
    tolerance: float,
    sweeps: int,
) -> FixedPoint:
    """`fixed_point` for an operator with this discount.

    If episodes are `endless`, adding c to all values adds discount × c to their backups. That
    slowest mode is then taken out by iterating on relative values, and put back at the end.
    Under a discount of 1 the values stay relative, and their mean is the long-run average.
    """
    if not endless:
        return fixed_point(operator, start, tolerance, sweeps)
    relative, settled = fixed_point(
        lambda values: operator(values) - values.mean(), start - start.mean(), tolerance, sweeps
    )
    level = relative.mean() / (1 - discount) if discount < 1 else 0
    return FixedPoint(relative + level, settled)


def backward_pass(
    first: np.ndarray, backup: Callable[[np.ndarray, int], np.ndarray], steps: int, room: int
) -> list[np.ndarray]:
    """Values with 1, 2, ... steps to go, until `steps` or until they stop changing.

    `backup(values, n)` gives those with n to go. Once the list is `room` long, only its last entry
    is updated.
    """
    found = [first]
    for to_go in range(2, steps + 1):
        values = backup(found[-1], to_go)
        if np.allclose(values, found[-1], ROUNDING, 0):
            break
        if len(found) >= room:
            found.pop()
        found.append(values)
    return found


def per_unit_time(
    solve: Callable[[Transitions], tuple[Solution, float]],
    transitions: Transitions,
    tolerance: float,
) -> tuple[Solution, float]:
    """The best long-run reward per unit of time, from a solver that gives the best per step.

    It is the rate ρ at which rewards r − ρτ earn nothing a step. That gain falls with ρ, by the
    mean duration τ of the best policy, so secants find it in a few solves.
    """
    durations = transitions.durations[transitions.allowed]
    rate, slope, before = 0.0, durations.mean(), None
    for _ in range(_SECANTS):
        rewards = transitions.rewards - rate * transitions.durations
        solution, gain = solve(replace(transitions, rewards=rewards))
        if before:
            slope = np.clip(
                (before[1] - gain) / (rate - before[0]), durations.min(), durations.max()
            )
        if slope <= ROUNDING * durations.max():
            break
        before, rate = (rate, gain), rate + gain / slope
        if abs(gain) <= tolerance:
            return solution, rate
    raise SteadyError(
        "No best reward per unit of time was found. Some policy may earn for ever in steps of "
        "duration 0: give those steps a duration, or rule them out with `allowed`."
    )


def affine_fixed_point(operator: Operator, size: int) -> FixedPoint:
    """The fixed point of an affine operator on vectors, even where iterating it diverges."""
    offset = operator(np.zeros(size))
    system = linalg.LinearOperator((size, size), lambda x: x - (operator(x) - offset), dtype=float)  # type: ignore[call-arg]
    values, failed = linalg.gmres(system, offset, rtol=_RESIDUAL, restart=_DIRECTIONS, maxiter=2)
    return FixedPoint(values, not failed)


class MarkovChain:
    """Listed states under a policy, given as action probabilities: the linear system I − γP."""

    def __init__(self, transitions: Transitions, policy: Table) -> None:
        states, taken = len(policy), np.flatnonzero(policy)
        bounds = np.append(0, np.cumsum(np.count_nonzero(policy, 1)))
        weights = transitions.discount * policy.ravel()[taken]
        choice = sparse.csr_array((weights, taken, bounds), (states, policy.size))
        flow: Any = choice @ transitions.probabilities
        ends = choice @ transitions.ends.reshape(-1, 1)
        restart = np.zeros(states) if transitions.restart is None else transitions.restart
        self.rewards = (policy * transitions.rewards).sum(1)
        # One more unknown, the value of a restart, keeps the system sparse.
        if states <= _DENSE_STATES:
            system = np.eye(states + 1) - np.block([[flow.toarray(), ends], [restart, 0]])
            self._solve = lambda b, trans: np.linalg.solve(system.T if trans == "T" else system, b)
        else:
            bordered = sparse.block_array([[flow, ends], [sparse.csr_array(restart[None]), None]])
            self._solve = linalg.splu(
                sparse.csc_array(sparse.eye_array(states + 1) - bordered)
            ).solve

    def values(self, rewards: Float[np.ndarray, " states"]) -> Float[np.ndarray, " states"]:
        """The discounted sum of these rewards from each state."""
        return self._solve(np.append(rewards, 0), "N")[:-1]

    def visits(self, start: Float[np.ndarray, " states"]) -> Float[np.ndarray, " states"]:
        """The discounted number of visits to each state."""
        return self._solve(np.append(start, 0), "T")[:-1]
