"""State-action pairs, and independent steps from them in batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from ...simulation.layout import Rows
from ...simulation.simulator import Steps, draw_seeds
from ..job import Job

Counts = Int[np.ndarray, " pairs"]

# The largest batch bounds memory. Under a time budget, batches start small and double, so that a
# slow simulator is stopped soon and a quick one pays little for being watched.
_LARGEST_BATCH, _FIRST_TIMED_BATCH = 2**17, 64
# Multiples of the golden ratio fill the unit interval evenly, whatever the order of the pairs.
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Pairs(NamedTuple):
    states: Rows
    actions: Int[np.ndarray, " pairs"]

    def take(self, which: Any) -> "Pairs":
        return Pairs(self.states[which], self.actions[which])


class Batch(NamedTuple):
    source: Int[np.ndarray, " n"]  # the pair that each step started from
    steps: Steps


def step_from(
    job: Job, pairs: Pairs, total: int, rng: np.random.Generator, seconds: float
) -> Iterator[Batch]:
    """`total` steps, split evenly over the pairs, or as many as `seconds` allow.

    What does not divide evenly goes to random pairs. Each batch is spread over all of them.
    """
    count, stop = len(pairs.actions), job.seconds + seconds
    wanted = total // count + (rng.permutation(count) < total % count)
    phases = np.arange(count) * _GOLDEN_RATIO % 1
    size = _FIRST_TIMED_BATCH if job.budget.seconds else _LARGEST_BATCH
    planned, taken = 0, np.zeros_like(wanted)
    while planned < total and (job.seconds < stop or not taken.any()):
        planned, size = min(planned + size, total), min(2 * size, _LARGEST_BATCH)
        counts = np.minimum(wanted * (planned / total) + phases, wanted).astype(int) - taken
        if counts.any():
            taken += counts
            source = np.repeat(np.arange(count), counts)
            repeated = (np.repeat(part, counts, 0) for part in pairs)
            yield Batch(source, job.simulator.step(draw_seeds(rng, len(source)), *repeated))
