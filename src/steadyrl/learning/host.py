"""The driver for simulators in Python: it acts in NumPy, and only updates in compiled code."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..errors import SteadyError
from ..simulation.environment import Environment
from .driver import Driver, Fault, Reading, Runs, compiled, first_state, reading, run_seed
from .experience import Collector, first_fault
from .learner import Learner
from .task import Task, Transition

# The steps of a chunk: under a second of a quick simulator, even with an update at each step.
_CHUNK = 2000


class HostDriver(Driver):
    """Runs one run at a time, since an outside environment may exist only once."""

    group_size = workers = 1

    def __init__(self, environment: Environment, learner: Learner, task: Task) -> None:
        env, self.lanes = environment.open(learner.lanes)
        self.learner, self.task = learner, task
        self._collector = Collector(env, environment.observer, task, self.lanes)
        self.chunk = max(_CHUNK // self.block_steps, 1)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        data = run_seed(seed, runs[0])
        state = compiled(first_state)(self.learner, self.task, self.lanes, data)
        return Runs(state, self._collector.begin(data, 0))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        (state, stream), tally = runs, np.zeros(2)
        network = compiled(_acting_network)(self.learner, self.task, state)
        for steps in range(start * self.block_steps, stop * self.block_steps, self.block_steps):
            network, ticks = jax.device_get(network), []
            for first in range(steps, steps + self.block_steps, self.lanes):
                try:
                    stream, (taken, counted) = self._collector.tick(_same, network, stream, _same)
                except SteadyError as error:
                    raise Fault(0, first + 1, str(error).removesuffix(".")) from error
                ticks.append(taken)
                tally += counted
            block = Transition(*map(np.array, zip(*ticks, strict=True)))
            Fault.check(first_fault(self.task, block, 0)[None], steps)
            count = np.array(steps + self.block_steps, float)
            state, network = compiled(_update)(self.learner, self.task, state, block, count)
        return Runs(state, stream), tally[None]

    def conclude(self, runs: Runs) -> Runs:
        state, trial = compiled(_conclude)(self.learner, runs.learner)
        return Runs(state, self._collector.begin(runs.stream.seed, int(trial)))

    def read(self, runs: Runs) -> Reading:
        one = compiled(reading)(self.learner, self.task, runs.learner)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], one)


def _same(item: Any) -> Any:
    return item


def _update(learner: Learner, task: Task, state: Any, block: Transition, steps: Any) -> Any:
    state = learner.update(task, state, block, steps)
    return state, learner.acting_network(task, state)


def _acting_network(learner: Learner, task: Task, state: Any) -> Any:
    return learner.acting_network(task, state)


def _conclude(learner: Any, state: Any) -> tuple[Any, Any]:
    return learner.conclude(state)
