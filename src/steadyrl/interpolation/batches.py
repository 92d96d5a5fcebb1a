"""Runs a solver over any number of queries: in one compiled shape, on every core or device."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..errors import SteadyError
from .simplex import Solution

# A CPU runs as many lanes as keep their working arrays in its second-level cache. Fewer than the
# least would not fill its vectors; more than the most would wait too long for the slowest.
CPU_LANES, CPU_BYTES = (16, 32), 2**18
# An accelerator needs thousands of lanes to be busy, and has the memory for them.
ACCELERATOR_LANES, ACCELERATOR_BYTES = (8, 8192), 2**30
# Queries per call into compiled code: enough to hide the call, few enough to pad for nothing.
BATCH = 1024
# A batch's inputs stay below this, which matters when each query brings a cost per anchor.
BATCH_BYTES = 2**23
# Fewer queries than this do not repay waking a thread.
LEAST_PER_THREAD = 128


class Problem(Protocol):
    """A pytree of the arrays that all queries share."""

    @property
    def size(self) -> int:
        """The number of anchors in a basis."""
        ...

    @property
    def lane_bytes(self) -> int:
        """Roughly the memory that one lane works on."""
        ...

    def solve(self, inputs: Array, tolerance: Array) -> Solution:
        """Solve one query per lane, given each one's inputs as a column."""
        ...


class BatchSolver:
    """A problem placed on the local devices, ready for queries with `width` inputs each."""

    def __init__(self, problem: Problem, width: int, tolerances: Sequence[float]) -> None:
        devices = jax.local_devices()
        on_cpu = devices[0].platform == "cpu"
        limits, budget = (
            (CPU_LANES, CPU_BYTES) if on_cpu else (ACCELERATOR_LANES, ACCELERATOR_BYTES)
        )
        self._lanes = int(np.clip(power_of_two(budget // problem.lane_bytes), *limits))
        self.capacity = max(self._lanes, min(BATCH, power_of_two(BATCH_BYTES // (8 * width + 1))))
        self._width, self._size, self._tolerances = width, problem.size, tolerances
        self._threads = max(len(devices), (os.cpu_count() or 1) if on_cpu else 2 * len(devices))
        with jax.enable_x64():
            self._copies = [jax.device_put(problem, device) for device in devices]

    def solve(
        self, count: int, inputs: Callable[[slice], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Indices and weights for `count` queries, whose inputs are made one batch at a time."""
        indices, weights = np.empty((count, self._size), np.int32), np.empty((count, self._size))
        share = max(-(-count // self._threads), LEAST_PER_THREAD)
        step = min(-(-share // self._lanes) * self._lanes, self.capacity)

        def fill(start: int) -> None:
            rows = slice(start, min(start + step, count))
            problem = self._copies[start // step % len(self._copies)]
            indices[rows], weights[rows] = self._solve_batch(
                problem, inputs(rows), self._tolerances
            )

        if count > step:
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(fill, range(0, count, step)))
        elif count:
            fill(0)
        return indices, weights

    def _solve_batch(
        self, problem: Problem, inputs: np.ndarray, tolerances: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve to the first tolerance, and what rounding keeps from it to the next."""
        if not tolerances:
            raise SteadyError(
                "The ℓ1 solver did not converge, because the anchors are too close to linearly "
                "dependent for float64. Drop the features that nearly repeat others."
            )
        count = len(inputs)
        blocks = -(-count // self._lanes)
        padded = np.empty((self.capacity, self._width))
        padded[:count], padded[count : blocks * self._lanes] = inputs, inputs[-1]
        with jax.enable_x64():
            stacked = padded.reshape(-1, self._lanes, self._width)
            solution = solve_blocks(problem, stacked, blocks, tolerances[0])
        indices, weights, solved = (
            np.asarray(part).reshape(self.capacity, -1)[:count].copy() for part in solution
        )
        if not solved.all():
            again = ~solved[:, 0]
            indices[again], weights[again] = self._solve_batch(
                problem, inputs[again], tolerances[1:]
            )
        return indices, weights


def power_of_two(least: int) -> int:
    """The smallest power of two that is no less than `least`."""
    return 1 << max(least - 1, 0).bit_length()


@jax.jit
def solve_blocks(problem: Problem, inputs: Array, blocks: int, tolerance: Array) -> Solution:
    """Solve the first `blocks` blocks of lanes. Their number is data, so it never recompiles."""

    def solve_block(block: Array, solutions: Solution) -> Solution:
        solution = problem.solve(inputs[block].T, tolerance)
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_index_in_dim(whole, part.T, block, 0),
            solutions,
            solution,
        )

    shape = (*inputs.shape[:2], problem.size)
    empty = Solution(jnp.zeros(shape, np.int32), jnp.zeros(shape), jnp.zeros(shape[:2], bool))
    return lax.fori_loop(0, blocks, solve_block, empty)
