"""Who advances groups of runs: this process's cores and devices, or workers elsewhere."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax

from ..simulation.workers import Threads, Workers
from .freezing import freeze, is_portable, thaw
from .policy import LearnedPolicy
from .training import Group, LearningError, Training

# A worker keeps a group for this long, which hides the cost of sending it there and back.
_LEG_SECONDS = 3.0

# The numbers of some runs that have not started, or the runs as they stand.
Underway = range | Group


@dataclass(frozen=True)
class LocalCrew:
    """Advances each group by a chunk, on a thread of its own. Groups take turns over devices."""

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
        devices = jax.local_devices()[: self.size]
        place = numbers[0] // self.training.driver.group_size % len(devices)
        # Naming the only device would make JAX compile again what it has already compiled.
        return jax.default_device(devices[place] if len(devices) > 1 else None)


@dataclass(frozen=True)
class RemoteCrew:
    """Sends each group to a worker for a few seconds. Here, groups are always frozen."""

    training: Training
    workers: Workers
    there: Callable[[], LocalCrew]

    @property
    def size(self) -> int:
        return self.workers.count

    def advance(self, groups: Sequence[Underway]) -> list[Group]:
        advanced = []
        for found in self.workers.map(partial(_leg, self.there), groups):
            if isinstance(found, _Stopped):
                policy = replace(found.policy, observer=self.training.world)
                raise LearningError(*found._replace(policy=policy))
            advanced.append(found)
        return advanced

    def freeze(self, group: Group) -> Group:
        return group

    thaw = freeze


Crew = LocalCrew | RemoteCrew


def resumed(crew: Crew, groups: Sequence[Group]) -> list[Group]:
    """Groups from a checkpoint, ready to go on."""
    if groups and not is_portable(crew.training):
        warnings.warn(
            f"The state of {crew.training.world.contract.name} cannot be saved, so learning "
            "resumes at a new episode, and will not end exactly as an uninterrupted job would.",
            stacklevel=1,
        )
    return [crew.thaw(group) for group in groups]


class _Stopped(NamedTuple):
    """A `LearningError` on its way back, without the worker's copy of the model."""

    message: str
    run: int
    step: int
    policy: LearnedPolicy


def _leg(own: Callable[[], LocalCrew], given: Underway) -> Group | _Stopped:
    crew = own()
    # An outside environment cannot move, so its run stays with one worker to the end.
    stop = time.perf_counter() + (_LEG_SECONDS if is_portable(crew.training) else math.inf)
    try:
        [group] = crew.advance([given if isinstance(given, range) else crew.thaw(given)])
        while group.blocks < crew.training.blocks and time.perf_counter() < stop:
            [group] = crew.advance([group])
    except LearningError as error:
        return _Stopped(str(error), error.run, error.step, replace(error.policy, observer=None))
    return crew.freeze(group)
