"""What the two drivers have in common. A driver advances a group of runs by some blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..networks.experience import Block, Interface, Seen, Tick
from ..networks.pilot import Scales
from .learner import Diagnostics, Learner
from .stream import NO_FAULT, PROBLEMS, Sampler


class Runs(NamedTuple):
    """The whole state of a group of runs."""

    learner: Any
    stream: Any


class Fault(Exception):
    """The model gave something that cannot be learned from."""

    def __init__(self, run: int, step: int, problem: str) -> None:
        super().__init__(run, step, problem)
        self.run, self.step, self.problem = run, step, problem

    @classmethod
    def check(cls, codes: np.ndarray, steps_before: int) -> None:
        """Raise the earliest of the runs' faults, as `first_fault` codes them."""
        if (code := int(codes.min())) != NO_FAULT:
            raise cls(int(codes.argmin()), steps_before + code // 4 + 1, PROBLEMS[code % 4])


class Driver(ABC):
    """Runs a learner on a problem. Where calls to `advance` begin and end changes nothing."""

    group_size: int  # the most runs that it advances together
    workers: int  # the most groups that may advance at the same time
    chunk: int  # the blocks in a call to `advance` that takes about a second

    def __init__(self, sampler: Sampler, learner: Learner, scales: Scales, steps: int) -> None:
        self.sampler, self.learner, self._scales = sampler, learner, scales
        self.block_steps, self._batch = learner.ticks * sampler.lanes, learner.lanes(steps)
        # The steps that found the scales count as a run's first blocks. Its clock skips them.
        self.first_block = math.ceil(scales.steps / self.block_steps)
        self.blocks = max(steps // self.block_steps, self.first_block + 1)

    @property
    def interface(self) -> Interface:
        return self.sampler.collector.interface

    @abstractmethod
    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        """The first state of the runs with these numbers."""

    @abstractmethod
    def advance(
        self, runs: Runs, start: int, stop: int
    ) -> tuple[Runs, Float[np.ndarray, "runs 2"]]:
        """Go from block `start` to `stop`. Also returns each run's tally, or raises a `Fault`."""

    @abstractmethod
    def conclude(self, runs: Runs) -> Runs:
        """End the trial of a periodic learner, and restart its episodes."""

    def read(self, runs: Runs) -> tuple[Any, Diagnostics]:
        """What each run has learned, and its diagnostics, as NumPy arrays with runs first."""
        learner = self.learner
        return self._to_host((learner.learned(runs.learner), learner.diagnostics(runs.learner)))

    @abstractmethod
    def _to_host(self, batch: Any) -> Any: ...

    def _first_states(self, seeds: np.ndarray) -> Any:
        return self.learner.init(self.interface, self._scales, self._blank, self._batch, seeds)

    @cached_property
    def _blank(self) -> Block:
        lanes, space = self.sampler.lanes, self.sampler.collector.observer.spec.actions

        def zeros(*shape: int, dtype: Any = np.float32) -> np.ndarray:
            return np.zeros((self.learner.ticks, *shape), dtype)

        seen = Seen(*(zeros(len(encoding.centre), lanes) for encoding in self._scales[:2]))
        allowed = zeros(
            lanes, space.width, dtype=bool if space.unlimited.dtype == bool else np.float32
        )
        numbers, flags = zeros(lanes), zeros(lanes, dtype=bool)
        ticks = Tick(
            seen, allowed, zeros(space.size, lanes), numbers, numbers, numbers, flags, flags, seen
        )
        return Block(ticks, Seen(seen.inputs[0], seen.privileged[0]))


def run_seeds(seed: int, runs: Iterable[int]) -> np.ndarray:
    """For each run, the seed from which it draws everything, whatever the method."""
    return np.array([np.random.SeedSequence(seed, spawn_key=(n,)).generate_state(2) for n in runs])
