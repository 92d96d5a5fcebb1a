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

from .. import spec, xla
from ..arrays import select
from ..model import Model
from ..parallel import cpu_count
from ..simulation.splitting import Fixed, Split
from ..simulation.tracing import cast_like, explain_tracing, typed_step
from .batching import Batching, OneRun, RunsLast
from .driver import Driver, Fault, Reading, Runs, as_key, compiled, reading, run_seed
from .learner import Learner, PeriodicLearner, act
from .task import Episodes, Task, Transition

# Noise is drawn for a *round* of about this many ticks at once, which is far cheaper.
_ROUND_TICKS = 64
# Runs of a learner that updates at every step are too small to fill a core one at a time.
_CPU_GROUP, _ACCELERATOR_GROUP = 64, 4096
# The float32 numbers in a CPU's vector. Runs past a whole number of vectors would go one by one.
_VECTOR = 8
# A group's state takes at most this much of an accelerator. A chunk needs a few copies of it.
_GROUP_BYTES = 2**31
# A chunk should take about a second on a CPU. It has at most this many steps of each run, and since
# an update's cost grows with the learner's state, at most this many bytes of state × updates.
_CHUNK_STEPS, _CHUNK_BYTES = 2**16, 2**26
_PROBLEMS = (
    "a reward is NaN or infinite",
    "an observation's features are NaN or infinite",
    "an observation allows no action; allow one, or end the episode with terminated=True",
)
_NO_FAULT = np.iinfo(np.int32).max


class Scene(NamedTuple):
    """One run's episodes in progress, and what its controller sees of them."""

    states: Any
    episodes: Episodes
    inputs: Array
    allowed: Array


class Stream(NamedTuple):
    scene: Scene
    seed: Array  # the run's
    key: Array  # the current trial's, as data


class Ledger(NamedTuple):
    """What a chunk has found so far, for one run."""

    tally: Array
    fault: Array  # of the first fault: its step in the chunk × 4 + its place in _PROBLEMS


class CompiledDriver(Driver):
    def __init__(self, model: Model, learner: Learner, task: Task, runs: int) -> None:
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
        self._program = Program(*Split.of(model), learner, task, batching)

    def start(self, seed: int, runs: Sequence[int]) -> Runs:
        # The last group is padded, so that every run goes through the same program.
        seeds = np.array([run_seed(seed, run) for run in np.resize(runs, self.group_size).tolist()])
        with explain_tracing(self._program.model):
            return compiled(_start)(self._program, self._program.batching.pack(seeds))

    def advance(self, runs: Runs, start: int, stop: int) -> tuple[Runs, np.ndarray]:
        learner, program = self.learner, self._program
        origin = start - start % learner.period if isinstance(learner, PeriodicLearner) else 0
        first_round, skipped = divmod(start - origin, program.round_blocks)
        advance = compiled(_advance, vectorised=isinstance(program.batching, RunsLast))
        with explain_tracing(program.model):
            runs, ledger = advance(
                program, runs, np.uint32(first_round), np.int32(skipped), np.int32(stop - start)
            )
        tally, faults = self._to_host(ledger)
        if (fault := int(faults.min())) != _NO_FAULT:
            step = start * self.block_steps + fault // 4 + 1
            raise Fault(int(faults.argmin()), step, _PROBLEMS[fault % 4])
        return runs, tally.astype(float)

    def conclude(self, runs: Runs) -> Runs:
        return compiled(_conclude)(self._program, runs)

    def read(self, runs: Runs) -> Reading:
        return self._to_host(compiled(_read)(self._program, runs.learner))

    def _to_host(self, batch: Any) -> Any:
        return jax.tree.map(self._program.batching.unpack, jax.device_get(batch))

    def _run_bytes(self) -> int:
        key = jax.eval_shape(jax.random.key, 0)
        state = eqx.filter_eval_shape(self.learner.init, self.task, self.lanes, key)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


class Program(eqx.Module):
    """The pieces of the loop. All but `block` and `tick` are written for one run."""

    arrays: list[Array]
    fixed: Fixed
    example: Any
    learner: Any
    task: Task
    batching: Batching

    @property
    def model(self) -> Model:
        return self.fixed.join(self.arrays)

    @property
    def ticks(self) -> int:
        return self.learner.ticks(self.learner.lanes)

    @property
    def round_blocks(self) -> int:
        return max(_ROUND_TICKS // self.ticks, 1)

    def look(self, states: Any, episodes: Episodes) -> Scene:
        def describe(state: Any) -> tuple[Array, Array]:
            seen = spec.observe(self.model, state)
            return spec.features(self.model, seen), spec.allowed(self.model, seen)

        features, allowed = jax.vmap(describe)(states)
        inputs = self.task.inputs(features, episodes.memory, episodes.stage)
        return Scene(states, episodes, inputs, allowed)

    def opening(self, keys: Array) -> Scene:
        def reset(key: Array) -> Any:
            return cast_like(self.model, self.model.reset(as_key(key)), self.example, "reset")

        return self.look(jax.vmap(reset)(keys), self.task.fresh(len(keys), jnp))

    def stream(self, seed: Array, trial: Array | int) -> Stream:
        key = jax.random.key_data(jax.random.fold_in(as_key(seed), trial + 1))
        return Stream(self.opening(_key_at(key, 0, 1 + jnp.arange(self.learner.lanes))), seed, key)

    def noise(self, key: Array, round_: Array) -> tuple[Array, Array]:
        """A round's key, and the noise for its choices."""
        key = _key_at(key, round_ + 1, 0)
        shape = self.round_blocks * self.ticks, self.learner.lanes
        return key, self.task.distribution.noise(as_key(key), shape)

    def tick_noise(self, index: Array, key: Array, noise: Array) -> tuple[Array, Array, Array]:
        """For each lane: the noise for its choice, and keys to step it and to restart it."""
        lanes = self.learner.lanes
        places = 2 * (index * lanes + jnp.arange(lanes))
        own = jax.lax.dynamic_index_in_dim(noise, index, keepdims=False)
        return own, _key_at(key, 0, places + 1), _key_at(key, 0, places + 2)

    def move(self, state: Any, scene: Scene, noise: Array, keys: Array) -> tuple:
        """Choose and step. Lanes that ended are left where they ended."""
        task, network = self.task, self.learner.acting_network(self.task, state)
        choice = act(task, network, scene.inputs, scene.allowed, noise)
        step = jax.vmap(lambda key, *given: typed_step(self.model, as_key(key), *given))(
            keys, scene.states, task.distribution.action(choice)
        )
        episodes = task.proceed(scene.episodes, scene.inputs, choice, step.reward)
        ended, terminal, cut = task.endings(episodes, step.terminated, step.truncated)
        after = self.look(step.state, episodes)
        taken = Transition(
            scene.inputs, scene.allowed, choice, step.reward, after.inputs, terminal, cut
        )
        return after, taken, ended, step.terminated, task.tally(episodes, ended)

    def restart(self, scene: Scene, ended: Array, keys: Array) -> Scene:
        return select(ended, self.opening(keys), scene)

    def tick(self, state: Any, scene: Scene, noise: Any, index: Array) -> tuple[Scene, tuple]:
        each = self.batching.map
        noise, step_keys, restart_keys = each(partial(self.tick_noise, index))(*noise)
        scene, taken, ended, terminated, tally = each(self.move)(state, scene, noise, step_keys)
        scene = jax.lax.cond(
            ended.any(), each(self.restart), lambda scene, *_: scene, scene, ended, restart_keys
        )
        next_inputs = each(select)(terminated, scene.inputs, taken.next_inputs)
        return scene, (taken._replace(next_inputs=next_inputs), tally)

    def block(self, carry: tuple, noise: Any, index: Array, done: Array, steps: Array) -> tuple:
        """Act for block `index` of a round, and update. The chunk has `done` blocks before it."""
        state, scene, ledger = carry
        ticks = index * self.ticks + jnp.arange(self.ticks)
        scene, stacked = jax.lax.scan(
            lambda scene, tick: self.tick(state, scene, noise, tick),
            scene,
            ticks,
            unroll=self.ticks == 1,
        )

        def learn(state: Any, ledger: Ledger, block: Transition, tallies: Array) -> tuple:
            fault = jnp.minimum(ledger.fault, _first_fault(block, done).astype(jnp.int32))
            state = self.learner.update(self.task, state, block, steps)
            return state, Ledger(ledger.tally + tallies.sum(0), fault)

        stacked = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, self.batching.loop_axis), stacked)
        state, ledger = self.batching.map(learn)(state, ledger, *stacked)
        return state, scene, ledger


def _group_size(runs: int, largest: int) -> int:
    """The size of the fewest equal groups that hold the runs."""
    size = math.ceil(runs / math.ceil(runs / largest))
    return size if size < _VECTOR else min(size + -size % _VECTOR, largest)


def _key_at(key: Array, row: Any, column: Any) -> Array:
    """Keys on a grid that starts at a random one.

    Threefry's streams are independent for any distinct keys, so counting does as well as
    splitting, and costs nothing to run or to compile.
    """
    offsets = jnp.stack(jnp.broadcast_arrays(jnp.uint32(row), jnp.uint32(column)), -1)
    return key + offsets


def _first_fault(block: Transition, blocks_before: Array) -> Array:
    seen = jnp.isfinite(block.inputs).all(-1) & jnp.isfinite(block.next_inputs).all(-1)
    free = block.allowed.any(-1) | (block.allowed.shape[-1] == 0)
    size = block.reward.size
    steps = blocks_before * size + jnp.arange(size, dtype=jnp.int32).reshape(block.reward.shape)
    fault = jnp.where(jnp.isfinite(block.reward), _NO_FAULT, 4 * steps)
    return jnp.where(seen, jnp.where(free, fault, 4 * steps + 2), 4 * steps + 1).min()


def _start(program: Program, seeds: np.ndarray) -> Runs:
    def one(seed: Array) -> Runs:
        key, learner = jax.random.fold_in(as_key(seed), 0), program.learner
        return Runs(learner.init(program.task, learner.lanes, key), program.stream(seed, 0))

    # Weak types would differ from those that `_advance` returns, and it would compile twice.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), program.batching.map(one)(seeds))


def _advance(
    program: Program, runs: Runs, first_round: Array, skipped: Array, blocks: Array
) -> tuple[Runs, Ledger]:
    """Run `blocks` blocks, starting `skipped` blocks into a round."""
    each, per_round = program.batching.map, program.round_blocks
    block_steps = program.ticks * program.learner.lanes

    def round_(number: Array, carry: tuple) -> tuple:
        absolute, offset = first_round + number.astype(jnp.uint32), number * per_round - skipped
        noise = each(lambda key: program.noise(key, absolute))(runs.world.key)

        def block(index: Array, carry: tuple) -> tuple:
            steps = (absolute.astype(float) * per_round + index + 1) * block_steps
            return program.block(carry, noise, index, offset + index, steps)

        # Each round is summed on its own first, which keeps float32's rounding small.
        state, scene, before = carry
        carry = state, scene, before._replace(tally=jnp.zeros_like(before.tally))
        bounds = jnp.maximum(-offset, 0), jnp.minimum(blocks - offset, per_round)
        state, scene, ledger = jax.lax.fori_loop(*bounds, block, carry)
        return state, scene, ledger._replace(tally=before.tally + ledger.tally)

    ledger = each(lambda _: Ledger(jnp.zeros(2), jnp.int32(_NO_FAULT)))(runs.world.key)
    rounds = (skipped + blocks + per_round - 1) // per_round
    carry = runs.learner, runs.world.scene, ledger
    state, scene, ledger = jax.lax.fori_loop(jnp.int32(0), rounds, round_, carry)
    return Runs(state, runs.world._replace(scene=scene)), ledger


def _conclude(program: Program, runs: Runs) -> Runs:
    def one(run: Runs) -> Runs:
        state, trial = program.learner.conclude(run.learner)
        return Runs(state, program.stream(run.world.seed, trial))

    return program.batching.map(one)(runs)


def _read(program: Program, states: Any) -> Reading:
    return program.batching.map(partial(reading, program.learner, program.task))(states)
