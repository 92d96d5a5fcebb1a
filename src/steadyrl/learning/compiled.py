"""The driver for JAX models: simulation and learning in one compiled loop."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import xla
from ..arrays import Sum, typed_like
from ..networks.experience import Block, Tick
from ..networks.pilot import Scales
from ..parallel import cpu_count
from .batching import Batching, OneRun, RunsLast
from .driver import Driver, Fault, Runs, run_seeds
from .learner import Clock, Learner
from .stream import NO_FAULT, Sampler, Stream

# Runs of a learner that updates at every step are too small to fill a core one at a time.
_CPU_GROUP, _ACCELERATOR_GROUP = 64, 4096
# An accelerator takes over from so many of a CPU's groups for each core, and steps of all groups.
_ACCELERATED_GROUPS, _ACCELERATED_STEPS = 2, 10**6
# The float32 numbers in a CPU's vector. Runs past a whole number of vectors would go one by one.
_VECTOR = 8
# A group's state takes at most this much of an accelerator. A chunk needs a few copies of it.
_GROUP_BYTES = 2**31
# A chunk should take about a second on a CPU. It has at most this many steps of each run, and since
# an update's cost grows with the learner's state, at most this many bytes of state × updates.
_CHUNK_STEPS, _CHUNK_BYTES = 2**16, 2**27
# Blocks are counted in two digits of this base, since 32 bits are too few.
_BASE = 2**20


def suits_accelerator(learner: Learner, steps: int, runs: int) -> bool:
    """Whether runs are many enough to fill one, and long enough to repay compiling for it."""
    groups = runs / (_CPU_GROUP if learner.ticks == 1 else 1)
    return groups >= _ACCELERATED_GROUPS * cpu_count() and groups * steps >= _ACCELERATED_STEPS


class CompiledDriver(Driver):
    def __init__(
        self, sampler: Sampler, learner: Learner, scales: Scales, steps: int, runs: int
    ) -> None:
        super().__init__(sampler, learner, scales, steps)
        online, devices = self.block_steps == 1, len(xla.devices())
        one = self._first_states(run_seeds(0, [0]))
        run_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(one))
        if xla.on_cpu():
            self.workers, largest = max(cpu_count(), devices), _CPU_GROUP if online else 1
        else:
            fitting = min(_ACCELERATOR_GROUP, _GROUP_BYTES // run_bytes)
            self.workers, largest = devices, min(fitting, math.ceil(runs / devices))
        self.group_size = _group_size(runs, max(largest, 1))
        self.chunk = max(min(_CHUNK_STEPS // self.block_steps, _CHUNK_BYTES // run_bytes), 1)
        batching = OneRun() if self.group_size == 1 else RunsLast() if online else Batching()
        self._loop = _Loop(sampler, learner, batching)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        # The last group is padded, so that every run goes through the same program.
        seeds, pack = run_seeds(seed, np.resize(runs, self.group_size)), self._loop.batching.pack
        states = jax.tree.map(pack, jax.device_get(self._first_states(seeds)))
        return Runs(jax.device_put(states), _begin(self._loop, pack(seeds)))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        counts = np.array([*divmod(start - self.first_block, _BASE), stop - start], np.int32)
        advance = _vectorised if isinstance(self._loop.batching, RunsLast) else _unvectorised
        runs, ledger = advance(
            self._loop, runs, counts, np.array(self.blocks - self.first_block, float)
        )
        tally, faults = self._to_host(ledger)
        Fault.check(faults, start * self.block_steps)
        return runs, tally.total.astype(float)

    def conclude(self, runs: Runs) -> Runs:
        return _conclude(self._loop, runs)

    def _to_host(self, batch: Any) -> Any:
        return jax.tree.map(self._loop.batching.unpack, jax.device_get(batch))


class _Loop(NamedTuple):
    sampler: Sampler
    learner: Any
    batching: Batching


class _Ledger(NamedTuple):
    """What a chunk has found so far, for one run."""

    tally: Sum
    fault: Array


def _group_size(runs: int, largest: int) -> int:
    """The size of the fewest equal groups that hold the runs."""
    size = math.ceil(runs / math.ceil(runs / largest))
    return size if size < _VECTOR else min(size + -size % _VECTOR, largest)


@partial(xla.jit, vectorised=False)
def _begin(loop: _Loop, seeds: np.ndarray) -> Stream:
    streams = loop.batching.map(partial(loop.sampler.begin, trial=0))(seeds)
    # Weak types would differ from those that `_advance` returns, and it would compile twice.
    return typed_like(streams, streams)


def _advance(loop: _Loop, runs: Runs, counts: Array, total: Array) -> tuple[Runs, Any]:
    """Run so many `blocks` of the `total`, after `high` × base + `low` of them."""
    (sampler, learner, batching), (high, low, blocks), ticks = loop, counts, loop.learner.ticks
    interface, size = sampler.collector.interface, ticks * sampler.lanes
    behaviour_of = partial(learner.behaviour, interface)

    def one_block(index: Array, carry: tuple[Runs, _Ledger]) -> tuple[Runs, _Ledger]:
        (state, stream), ledger = carry
        done = low + index + 1
        clock = Clock(((high + done // _BASE) * float(_BASE) + done % _BASE) * size, total * size)

        def learn(state: Any, ledger: _Ledger, stream: Stream, taken: Tick, tallies: Array) -> Any:
            block = Block(taken, stream.lanes.seen)
            fault = jnp.minimum(ledger.fault, sampler.first_fault(block, index))
            after = typed_like(learner.update(interface, state, block, clock), state)
            return after, _Ledger(ledger.tally.plus(tallies.sum((0, 2))), fault)

        stream, stacked = jax.lax.scan(
            lambda stream, _: sampler.tick(behaviour_of, state, stream, batching.map),
            stream,
            length=ticks,
            unroll=ticks == 1,
        )
        stacked = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, batching.loop_axis), stacked)
        state, ledger = batching.map(learn)(state, ledger, stream, *stacked)
        return Runs(state, stream), ledger

    ledger = batching.map(lambda _: _Ledger(Sum.zeros((2,)), jnp.int32(NO_FAULT)))(runs.stream.seed)
    return jax.lax.fori_loop(jnp.int32(0), blocks, one_block, (runs, ledger))


_vectorised, _unvectorised = xla.jit(_advance), xla.jit(_advance, vectorised=False)


@partial(xla.jit, vectorised=False)
def _conclude(loop: _Loop, runs: Runs) -> Runs:
    def one(run: Runs) -> Runs:
        state, trial = loop.learner.conclude(run.learner)
        return Runs(state, loop.sampler.begin(run.stream.seed, trial))

    return typed_like(loop.batching.map(one)(runs), runs)
