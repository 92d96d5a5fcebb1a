"""The driver for JAX models: simulation and learning in one compiled loop."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .. import xla
from ..arrays import Sum
from ..parallel import cpu_count
from ..simulation.compiled import CompiledSimulator
from .batching import Batching, OneRun, RunsLast
from .driver import Driver, Fault, Reading, Runs, compiled, first_state, reading, run_seed
from .experience import NO_FAULT, Collector, first_fault
from .learner import Learner
from .task import Task, Transition

# Runs of a learner that updates at every step are too small to fill a core one at a time.
_CPU_GROUP, _ACCELERATOR_GROUP = 64, 4096
# The float32 numbers in a CPU's vector. Runs past a whole number of vectors would go one by one.
_VECTOR = 8
# A group's state takes at most this much of an accelerator. A chunk needs a few copies of it.
_GROUP_BYTES = 2**31
# A chunk should take about a second on a CPU. It has at most this many steps of each run, and since
# an update's cost grows with the learner's state, at most this many bytes of state × updates.
_CHUNK_STEPS, _CHUNK_BYTES = 2**16, 2**26
# Blocks are counted in two digits of this base, since 32 bits are too few.
_BASE = 2**20


class CompiledDriver(Driver):
    def __init__(
        self, simulator: CompiledSimulator, learner: Learner, task: Task, runs: int
    ) -> None:
        self.learner, self.task, self.lanes = learner, task, learner.lanes
        online, run_bytes = self.block_steps == 1, self._run_bytes()
        devices = len(xla.devices())
        if xla.on_cpu():
            self.workers, largest = max(cpu_count(), devices), _CPU_GROUP if online else 1
        else:
            fitting = min(_ACCELERATOR_GROUP, _GROUP_BYTES // run_bytes)
            self.workers, largest = devices, min(fitting, math.ceil(runs / devices))
        self.group_size = _group_size(runs, max(largest, 1))
        self.chunk = max(min(_CHUNK_STEPS // self.block_steps, _CHUNK_BYTES // run_bytes), 1)
        batching = OneRun() if self.group_size == 1 else RunsLast() if online else Batching()
        collector = Collector(simulator.traced, simulator.observer, task, self.lanes)
        self._loop = _Loop(collector, learner, batching)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        # The last group is padded, so that every run goes through the same program.
        seeds = np.array([run_seed(seed, run) for run in np.resize(runs, self.group_size).tolist()])
        return compiled(_start)(self._loop, self._loop.batching.pack(seeds))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        advance = compiled(_advance, vectorised=isinstance(self._loop.batching, RunsLast))
        runs, ledger = advance(
            self._loop, runs, *map(np.int32, [*divmod(start, _BASE), stop - start])
        )
        tally, faults = self._to_host(ledger)
        Fault.check(faults, start * self.block_steps)
        return runs, tally.total.astype(float)

    def conclude(self, runs: Runs) -> Runs:
        return compiled(_conclude)(self._loop, runs)

    def read(self, runs: Runs) -> Reading:
        return self._to_host(compiled(_read)(self._loop, runs.learner))

    def _to_host(self, batch: Any) -> Any:
        return jax.tree.map(self._loop.batching.unpack, jax.device_get(batch))

    def _run_bytes(self) -> int:
        key = jax.eval_shape(jax.random.key, 0)
        state = eqx.filter_eval_shape(self.learner.init, self.task, self.lanes, key)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


class _Loop(NamedTuple):
    collector: Collector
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


def _start(loop: _Loop, seeds: np.ndarray) -> Runs:
    collector, learner, batching = loop

    def one(seed: Array) -> Runs:
        state = first_state(learner, collector.task, collector.lanes, seed)
        return Runs(state, collector.begin(seed, 0))

    # Weak types would differ from those that `_advance` returns, and it would compile twice.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), batching.map(one)(seeds))


def _advance(loop: _Loop, runs: Runs, high: Array, low: Array, blocks: Array) -> tuple[Runs, Any]:
    """Run so many `blocks`, after `high` × base + `low` of them."""
    collector, learner, batching = loop
    task, ticks = collector.task, learner.ticks(collector.lanes)
    network_of = partial(learner.acting_network, task)

    def block(index: Array, carry: tuple[Runs, _Ledger]) -> tuple[Runs, _Ledger]:
        (state, stream), ledger = carry
        done = low + index + 1
        steps = ((high + done // _BASE) * float(_BASE) + done % _BASE) * ticks * collector.lanes

        def learn(state: Any, ledger: _Ledger, taken: Transition, tallies: Array) -> Any:
            fault = jnp.minimum(ledger.fault, first_fault(task, taken, index))
            state = learner.update(task, state, taken, steps)
            return state, _Ledger(ledger.tally.plus(tallies.sum(0)), fault)

        stream, stacked = jax.lax.scan(
            lambda stream, _: collector.tick(network_of, state, stream, batching.map),
            stream,
            length=ticks,
            unroll=ticks == 1,
        )
        stacked = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, batching.loop_axis), stacked)
        state, ledger = batching.map(learn)(state, ledger, *stacked)
        return Runs(state, stream), ledger

    ledger = batching.map(lambda _: _Ledger(Sum.zeros((2,)), jnp.int32(NO_FAULT)))(runs.stream.seed)
    return jax.lax.fori_loop(jnp.int32(0), blocks, block, (runs, ledger))


def _conclude(loop: _Loop, runs: Runs) -> Runs:
    def one(run: Runs) -> Runs:
        state, trial = loop.learner.conclude(run.learner)
        return Runs(state, loop.collector.begin(run.stream.seed, trial))

    return loop.batching.map(one)(runs)


def _read(loop: _Loop, states: Any) -> Reading:
    return loop.batching.map(partial(reading, loop.learner, loop.collector.task))(states)
