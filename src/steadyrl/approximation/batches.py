"""Runs a solver over any number of queries: in one compiled shape, on every core or device."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .. import xla
from ..errors import SteadyError
from ..parallel import Threads, cpu_count
from .simplex import BasicSolution

# An accelerator needs thousands of lanes to be busy, and runs as many as fit in this much memory.
ACCELERATOR_LANES, ACCELERATOR_BYTES = 8192, 2**30
# Queries per call into compiled code: enough to hide the call, few enough to pad for nothing.
BATCH = 1024
# Dear queries come in smaller batches, which bounds both memory and the wait after Ctrl-C.
BATCH_BYTES = 2**25
# Waking a thread pays only for queries that together work on this much memory.
THREAD_BYTES = 2**20


class Shape(NamedTuple):
    size: int  # the number of anchors in a basis
    cpu_lanes: int  # how many queries a core solves in step. All of them wait for the slowest.
    lane_bytes: int  # roughly the memory that one lane works on

    @property
    def lanes(self) -> int:
        fitting = power_of_two(ACCELERATOR_BYTES // self.lane_bytes)
        return self.cpu_lanes if xla.on_cpu() else min(fitting, ACCELERATOR_LANES)


class Problem(Protocol):
    """A pytree of the arrays that all queries share."""

    @property
    def shape(self) -> Shape: ...

    def solve(self, inputs: Array, tolerance: float) -> BasicSolution:
        """Solve one query per lane, given each one's inputs as a column."""
        ...


class BatchSolver:
    """A problem placed on the local devices, and the tolerances to try on it, strictest first."""

    def __init__(self, problem: Problem, tolerances: Sequence[float]) -> None:
        devices, shape = xla.devices(), problem.shape
        # On an accelerator, one thread prepares a batch while the other waits.
        threads = max(len(devices), cpu_count()) if xla.on_cpu() else 2 * len(devices)
        self._threads = Threads(threads)
        batch = min(power_of_two(BATCH_BYTES // shape.lane_bytes), BATCH)
        self._lanes, self._capacity = shape.lanes, max(batch, shape.lanes)
        self._least = max(THREAD_BYTES // shape.lane_bytes, 1)
        self._size, self._tolerances = shape.size, tolerances
        with jax.enable_x64():
            self._copies = [jax.device_put(problem, device) for device in devices]

    def solve(
        self, count: int, inputs: Callable[[slice], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Indices and weights for `count` queries, whose inputs are made one batch at a time."""
        indices, weights = np.empty((count, self._size), np.int32), np.empty((count, self._size))
        share = count / max(min(count // self._least, self._threads.count), 1)
        step = min(math.ceil(share / self._lanes) * self._lanes, self._capacity)

        def fill(start: int) -> None:
            rows = slice(start, min(start + step, count))
            problem = self._copies[start // step % len(self._copies)]
            indices[rows], weights[rows] = self._solve_batch(problem, inputs(rows))

        if count:
            list(self._threads.map(fill, range(0, count, step)))
        return indices, weights

    def _solve_batch(
        self, problem: Problem, inputs: np.ndarray, attempt: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve to one tolerance, and to the next whatever rounding keeps from it."""
        if attempt == len(self._tolerances):
            raise SteadyError(
                "The ℓ1 solver did not converge, because the problem needs more digits than "
                "float64 has. Drop features that nearly repeat others, and keep costs within a "
                "factor of 1e9 of each other."
            )
        count, width = inputs.shape
        blocks = math.ceil(count / self._lanes)
        padded = np.empty((self._capacity, width))
        padded[:count], padded[count : blocks * self._lanes] = inputs, inputs[-1]
        with jax.enable_x64():
            stacked = padded.reshape(-1, self._lanes, width)
            solution = solve_blocks(problem, stacked, blocks, self._tolerances[attempt])
        indices, weights, solved = (
            np.asarray(part).reshape(self._capacity, -1)[:count].copy() for part in solution
        )
        if not solved.all():
            again = ~solved[:, 0]
            indices[again], weights[again] = self._solve_batch(problem, inputs[again], attempt + 1)
        return indices, weights


def solve_traced(problem: Problem, inputs: Array, tolerance: float) -> tuple[Array, Array]:
    """`BatchSolver.solve` in a trace, under `jax.enable_x64()`. Unsolved weights are NaN."""
    count, lanes = len(inputs), min(problem.shape.lanes, len(inputs))
    blocks = math.ceil(count / lanes)
    padded = inputs[np.minimum(np.arange(blocks * lanes), count - 1).reshape(blocks, lanes)]
    solution = _solve_blocks(jax.tree.map(jnp.asarray, problem), padded, blocks, tolerance)
    indices, weights, solved = (part.reshape(blocks * lanes, -1)[:count] for part in solution)
    return indices, jnp.where(solved, weights, np.nan)


def power_of_two(least: int) -> int:
    """The smallest power of two that is no less than `least`."""
    return 1 << max(least - 1, 0).bit_length()


def _solve_blocks(problem: Problem, inputs: Array, blocks: int, tolerance: float) -> BasicSolution:
    """Solve the first `blocks` blocks of lanes. Their number is data, so it never recompiles."""

    def solve_block(block: Array, solutions: BasicSolution) -> BasicSolution:
        solution = problem.solve(inputs[block].T, tolerance)
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_index_in_dim(whole, part.T, block, 0),
            solutions,
            solution,
        )

    shape = (*inputs.shape[:2], problem.shape.size)
    empty = BasicSolution(jnp.zeros(shape, np.int32), jnp.zeros(shape), jnp.zeros(shape[:2], bool))
    return lax.fori_loop(0, blocks, solve_block, empty)


solve_blocks = xla.jit(_solve_blocks, transform=jax.jit)
