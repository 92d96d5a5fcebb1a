"""Advances groups of runs, on this process's cores and devices or on workers."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import jax

from .. import xla
from ..parallel import Executor, Threads
from .freezing import freeze, is_portable, thaw
from .training import Group, LearningError, Training

# A worker keeps a group for this long, which hides the cost of sending it on_worker and back.
_TASK_SECONDS = 3.0

# The numbers of some runs that have not started, or the runs as they stand.
Underway = range | Group


@dataclass(frozen=True)
class LocalRunner:
    """Advances each group by a chunk, on a thread of its own. Groups share the devices."""

    training: Training
    seed: int

    @property
    def size(self) -> int:
        return self.training.driver.workers

    def advance(self, groups: Sequence[Underway]) -> list[Group]:
        return list(Threads(self.size).map(self._chunk, groups))

    def freeze(self, group: Group) -> Group:
        return freeze(self.training, group)

    def thaw(self, group: Group) -> Group:
        with self._device(group.numbers):
            return thaw(self.training, self.seed, group)

    def _chunk(self, group: Underway) -> Group:
        with self._device(group if isinstance(group, range) else group.numbers):
            if isinstance(group, range):
                group = self.training.start(self.seed, group)
            return self.training.advance(group)

    def _device(self, numbers: Sequence[int]) -> Any:
        devices = xla.devices()[: self.size]
        place = numbers[0] // self.training.driver.group_size % len(devices)
        # Naming the only device would make JAX compile again what it has already compiled.
        return jax.default_device(devices[place]) if len(devices) > 1 else nullcontext()


@dataclass(frozen=True)
class RemoteRunner:
    """Sends each group to a worker for a few seconds. Here, groups are always frozen."""

    training: Training
    workers: Executor
    on_worker: Callable[[], LocalRunner]

    @property
    def size(self) -> int:
        return self.workers.count

    def advance(self, groups: Sequence[Underway]) -> list[Group]:
        advanced = []
        for found in self.workers.map(partial(_advance_on_worker, self.on_worker), groups):
            if isinstance(found, _Stopped):
                policy = replace(found.policy, observer=self.training.environment.observer)
                raise LearningError(*found._replace(policy=policy))
            advanced.append(found)
        return advanced

    def freeze(self, group: Group) -> Group:
        return group

    thaw = freeze


Runner = LocalRunner | RemoteRunner


def resumed(runner: Runner, groups: Sequence[Group]) -> list[Group]:
    """Groups from a checkpoint, ready to go on."""
    if groups and not is_portable(runner.training):
        warnings.warn(
            f"The state of {runner.training.environment.spec.name} cannot be saved, so learning "
            "resumes at a new episode, and will not end exactly as an uninterrupted job would.",
            stacklevel=1,
        )
    return [runner.thaw(group) for group in groups]


class _Stopped(NamedTuple):
    """A `LearningError` on its way back, without the worker's copy of the model."""

    message: str
    run: int
    step: int
    policy: Any


def _advance_on_worker(own: Callable[[], LocalRunner], given: Underway) -> Group | _Stopped:
    runner = own()
    # An outside environment cannot move, so its run stays with one worker to the end.
    stop = time.perf_counter() + (_TASK_SECONDS if is_portable(runner.training) else math.inf)
    try:
        [group] = runner.advance([given if isinstance(given, range) else runner.thaw(given)])
        while group.blocks < runner.training.blocks and time.perf_counter() < stop:
            [group] = runner.advance([group])
    except LearningError as error:
        return _Stopped(
            str(error), error.run, error.step, replace(cast(Any, error.policy), observer=None)
        )
    return runner.freeze(group)
