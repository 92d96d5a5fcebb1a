"""Sweeping a Bellman operator to its fixed point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Operator = Callable[[np.ndarray], np.ndarray]

# Sweeps between extrapolations: enough to pin down the few slowest modes.
_CYCLE = 16
# A sweep moves this share of the way, which lets periodic chains settle.
_DAMPING = 0.9
# Sweeps are running away once the residual is this many times its lowest.
_RUNAWAY = 100.0
# A residual this small beside the values is rounding.
_ROUNDING = 1e-13


class Solution(NamedTuple):
    values: np.ndarray
    settled: bool


def fixed_point(operator: Operator, start: np.ndarray, tolerance: float, sweeps: int) -> Solution:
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
            if size <= tolerance + _ROUNDING * np.abs(values).max():
                return Solution(values + change, True)
            if not size < _RUNAWAY * lowest:
                return Solution(values, False)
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
    return Solution(values, False)


def discounted_values(
    operator: Operator,
    start: np.ndarray,
    discount: float,
    *,
    endless: bool,
    tolerance: float,
    sweeps: int,
) -> Solution:
    """`fixed_point` for an operator with this discount.

    If episodes are `endless`, adding c to all values adds discount × c to their backups. That
    slowest mode is then taken out by iterating on relative values, and put back at the end.
    """
    if not endless:
        return fixed_point(operator, start, tolerance, sweeps)
    relative, settled = fixed_point(
        lambda values: operator(values) - values.mean(), start - start.mean(), tolerance, sweeps
    )
    return Solution(relative + relative.mean() / (1 - discount), settled)


def count_down(
    first: np.ndarray, backup: Callable[[np.ndarray, int], np.ndarray], steps: int, room: int
) -> list[np.ndarray]:
    """Values with 1, 2, ... steps to go, until `steps` or until they stop changing.

    `backup(values, n)` gives those with n to go. Once the list is `room` long, only its last entry
    is updated.
    """
    found = [first]
    for to_go in range(2, steps + 1):
        values = backup(found[-1], to_go)
        if np.allclose(values, found[-1], _ROUNDING, 0):
            break
        if len(found) >= room:
            found.pop()
        found.append(values)
    return found
