"""The driver for simulators in Python: it acts in NumPy, and only updates in compiled code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ..arrays import select
from ..errors import SteadyError
from ..simulation.environment import Environment, Lanes
from .driver import Driver, Fault, Reading, Runs, as_key, compiled, reading, run_seed
from .learner import Learner, act
from .task import Episodes, Task, Transition

# The steps of a chunk: under a second of a quick simulator, even with an update at each step.
_CHUNK = 2000


class Stream(NamedTuple):
    """A run's episodes in progress. `lanes` and `rng` change in place."""

    lanes: Lanes
    rng: np.random.Generator
    seed: np.ndarray  # the run's
    episodes: Episodes
    inputs: np.ndarray
    allowed: np.ndarray


class HostDriver(Driver):
    """Runs one run at a time, since an outside environment may exist only once."""

    group_size = workers = 1

    def __init__(self, world: Environment, learner: Learner, task: Task, lanes: int) -> None:
        self.world, self.learner, self.task, self.lanes = world, learner, task, lanes
        self.chunk = max(_CHUNK // self.block_steps, 1)
        self._all = np.arange(lanes)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        data = run_seed(seed, runs[0])
        state = compiled(_init)(self.learner, self.task, self.lanes, data)
        return Runs(state, self._open(data, 0))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        (state, stream), tally = runs, np.zeros(2)
        network = compiled(_acting_network)(self.learner, self.task, state)
        for steps in range(start * self.block_steps, stop * self.block_steps, self.block_steps):
            network, ticks = jax.device_get(network), []
            for first in range(steps, steps + self.block_steps, self.lanes):
                try:
                    stream, taken, counted = self._tick(network, stream)
                except SteadyError as error:
                    raise Fault(0, first + 1, str(error).removesuffix(".")) from error
                ticks.append(taken)
                tally += counted
            block = Transition(*map(np.array, zip(*ticks, strict=True)))
            _require_finite_rewards(block.reward, steps)
            count = np.array(steps + self.block_steps, float)
            state, network = compiled(_update)(self.learner, self.task, state, block, count)
        return Runs(state, stream), tally[None]

    def conclude(self, runs: Runs) -> Runs:
        state, trial = compiled(_conclude)(self.learner, runs.learner)
        return Runs(state, self._open(runs.world.seed, int(trial)))

    def read(self, runs: Runs) -> Reading:
        one = compiled(reading)(self.learner, self.task, runs.learner)
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], one)

    def _open(self, seed: np.ndarray, trial: int) -> Stream:
        noise, choices = np.random.SeedSequence(seed.tolist(), spawn_key=(trial,)).spawn(2)
        lanes, episodes = self.world.open(self.lanes, noise), self.task.fresh(self.lanes, np)
        seen = self._look(lanes, episodes, self._all)
        return Stream(lanes, np.random.default_rng(choices), seed, episodes, *seen)

    def _look(
        self, lanes: Lanes, episodes: Episodes, which: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, features, allowed = lanes.view(which)
        return self.task.inputs(features, episodes.memory[which], episodes.stage[which]), allowed

    def _tick(self, network: Any, stream: Stream) -> tuple[Stream, Transition, np.ndarray]:
        task, (lanes, rng, seed, episodes, inputs, allowed) = self.task, stream
        noise = task.distribution.host_noise(rng, (self.lanes,))
        choice = act(task, network, inputs, allowed, noise)
        reward, terminated, truncated = lanes.step(self._all, task.distribution.action(choice))
        episodes = task.proceed(episodes, inputs, choice, reward)
        ended, terminal, cut = task.endings(episodes, terminated, truncated)
        tally = task.tally(episodes, ended)
        if ended.any():
            last = np.zeros_like(inputs)
            if len(stopped := np.flatnonzero(ended & ~terminated)):
                last[stopped] = self._look(lanes, episodes, stopped)[0]
            lanes.restart(np.flatnonzero(ended))
            episodes = select(ended, task.fresh(self.lanes, np), episodes)
            seen = self._look(lanes, episodes, self._all)
            next_inputs = select(ended & ~terminated, last, seen[0])
        else:
            seen = self._look(lanes, episodes, self._all)
            next_inputs = seen[0]
        taken = Transition(inputs, allowed, choice, reward, next_inputs, terminal, cut)
        return Stream(lanes, rng, seed, episodes, *seen), taken, tally


def _require_finite_rewards(rewards: np.ndarray, steps_before: int) -> None:
    if not (fine := np.isfinite(rewards)).all():
        raise Fault(0, steps_before + int(fine.argmin()) + 1, "a reward is NaN or infinite")


def _init(learner: Learner, task: Task, lanes: int, seed: np.ndarray) -> Any:
    return learner.init(task, lanes, jax.random.fold_in(as_key(seed), 0))


def _update(learner: Learner, task: Task, state: Any, block: Transition, steps: Any) -> Any:
    state = learner.update(task, state, block, steps)
    return state, learner.acting_network(task, state)


def _acting_network(learner: Learner, task: Task, state: Any) -> Any:
    return learner.acting_network(task, state)


def _conclude(learner: Any, state: Any) -> tuple[Any, Any]:
    return learner.conclude(state)
