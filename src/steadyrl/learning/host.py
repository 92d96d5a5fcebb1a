"""The driver for simulators in Python: it acts in NumPy, and only updates in compiled code."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from .. import xla
from ..arrays import stacked, take, typed_like
from ..errors import SteadyError
from ..networks.experience import Block, Interface
from .driver import Driver, Fault, Runs, run_seeds
from .learner import Behaviour, Clock, Learner

# The steps of a chunk: under a second of a quick simulator, even with an update at each step.
_CHUNK = 2000


class HostDriver(Driver):
    """Runs one run at a time, since an outside environment may exist only once."""

    group_size = workers = 1

    @property
    def chunk(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return max(_CHUNK // self.block_steps, 1)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        seeds = run_seeds(seed, runs)
        state = take(jax.device_get(self._first_states(seeds)), 0)
        return Runs(jax.device_put(state), self.sampler.begin(seeds[0], 0))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        (state, stream), tally, size = runs, np.zeros(2), self.block_steps
        behaviour = self.learner.behaviour(self.interface, state)
        for steps in range(start * size, stop * size, size):
            behaviour, ticks = jax.device_get(behaviour), []
            for first in range(steps, steps + size, self.sampler.lanes):
                try:
                    stream, tick = self.sampler.tick(_same, behaviour, stream, _same)
                except SteadyError as error:
                    raise Fault(0, first + 1, str(error).removesuffix(".")) from error
                ticks.append(tick)
            taken, counted = stacked(ticks)
            block, tally = Block(taken, stream.lanes.seen), tally + counted.sum((0, 2))
            Fault.check(self.sampler.first_fault(block, 0)[None], steps)
            clock = Clock(
                *(
                    np.array(n - self.first_block * size, float)
                    for n in (steps + size, self.blocks * size)
                )
            )
            state, behaviour = _update(self.learner, self.interface, state, block, clock)
        return Runs(state, stream), tally[None]

    def conclude(self, runs: Runs) -> Runs:
        state, trial = _conclude(self.learner, runs.learner)
        return Runs(state, self.sampler.begin(runs.stream.seed, int(trial)))

    def _to_host(self, batch: Any) -> Any:
        return take(jax.device_get(batch), None)


def _same(item: Any) -> Any:
    return item


@partial(xla.jit, vectorised=False)
def _update(
    learner: Learner, interface: Interface, state: Any, block: Block, clock: Clock
) -> tuple[Any, Behaviour]:
    state = typed_like(learner.update(interface, state, block, clock), state)
    return state, learner.behaviour(interface, state)


@partial(xla.jit, vectorised=False)
def _conclude(learner: Any, state: Any) -> tuple[Any, Any]:
    return learner.conclude(state)
