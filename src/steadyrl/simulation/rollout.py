"""The one loop that runs a policy: compiled for a JAX model, and on the host otherwise.

A step is written once, for NumPy and for JAX. Its noise depends only on the episode and on the
step within it, so two policies meet the same noise in either loop, however their episodes end.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import xla
from ..arrays import BATCH_NUMBERS, Sum, fitting, if_any, namespace, padded, select, take
from ..layout import Rows
from ..objectives import Objective
from ..policy import Policy
from ..spaces import Space
from .compiled import CompiledSimulator, TracedEnv
from .environment import Environment, Steps, VectorEnv, are_durations
from .noise import KeyedRng, episode_seeds
from .simulator import Simulator

# A compiled loop has one of these numbers of lanes. The second fills a CPU's vector units and still
# fits its cache; an accelerator needs the third.
_FEW_LANES, _CPU_LANES, _ACCELERATOR_LANES = 128, 1024, 32_768
# A compiled call takes at most this many steps: enough to hide its cost, and Ctrl-C is heard soon.
_CHUNK_STEPS = 2**18
# A sample of steps follows its lanes for this long, unless the horizon says otherwise.
_SAMPLED_TICKS = 128
# Ages are counted in 32 bits, and so are episodes.
NO_LIMIT = 2**31 - 1
_NO_END = 2**32 - 1


class Schedule(NamedTuple):
    """How episodes are seeded, weighted and ended. Compiled code takes these as arguments."""

    origin: Any  # of the grid of seeds
    limit: Any  # on the steps of an episode
    decay: Any  # −ln(discount); None where episodes have no return of their own
    stride: Any  # a lane's next episode has a number this much higher

    @classmethod
    def of(cls, origin: Any, objective: Objective, limit: int | None, stride: int) -> "Schedule":
        decay = None if objective.continuing else np.array(-math.log(objective.discount or 1e-300))
        return cls(origin, np.int32(min(limit or NO_LIMIT, NO_LIMIT)), decay, np.uint32(stride))


class Episodes(NamedTuple):
    """The episodes in progress, one in each lane."""

    states: Any
    memory: Any  # the policy's
    number: Any
    age: Any  # the steps taken
    elapsed: Any  # the sum of their durations
    earned: Sum  # the discounted sums of their rewards, and then of any metrics that are followed

    @classmethod
    def begin(cls, states: Any, memory: Any, number: Any, metrics: int = 0) -> "Episodes":
        xp, count = namespace(number), len(number)
        clocks = xp.zeros(count, np.int32), xp.zeros(count)
        return cls(states, memory, number, *clocks, Sum.zeros((count, 1 + metrics), xp))

    @property
    def metrics(self) -> int:
        return self.earned.total.shape[1] - 1

    def seeds(self, schedule: Schedule) -> Any:
        """Those of the step that led here, or of the reset."""
        return episode_seeds(schedule.origin, self.number, self.age)


def advance(
    env: VectorEnv, episodes: Episodes, actions: Any, schedule: Schedule
) -> tuple[Episodes, Steps, Any]:
    """Take one step in each lane, and say which episodes it ended. They stay where they ended."""
    after = episodes._replace(age=episodes.age + 1)
    steps = env.step(after.seeds(schedule), episodes.states, actions)
    after = after._replace(states=select(steps.terminated, episodes.states, steps.states))
    if schedule.decay is not None:
        xp, gains = namespace(episodes.age), steps.rewards[:, None]
        gains = xp.hstack([gains, steps.metrics]) if episodes.metrics else gains
        earned = episodes.earned.plus(xp.exp(-schedule.decay * episodes.elapsed)[:, None] * gains)
        after = after._replace(elapsed=episodes.elapsed + steps.durations, earned=earned)
    return after, steps, steps.terminated | steps.truncated | (after.age >= schedule.limit)


def restart(
    env: VectorEnv, episodes: Episodes, ended: Any, memory: Any, schedule: Schedule
) -> Episodes:
    """Begin the next episode, with this first memory, in each lane whose own has ended."""
    fresh = Episodes.begin(None, memory, episodes.number + schedule.stride, episodes.metrics)
    states = env.restart(ended, fresh.seeds(schedule), episodes.states)
    return select(ended, fresh, episodes._replace(states=None))._replace(states=states)


def are_sound(episodes: Episodes, steps: Steps) -> Any:
    """Which steps of a trace, that led to these episodes, a simulator would let pass."""
    sound = are_durations(steps.durations)
    for leaf in jax.tree.leaves((episodes.states, steps.rewards, steps.metrics)):
        sound &= jnp.isfinite(leaf).all(tuple(range(1, leaf.ndim)))
    return sound


class Trajectory(NamedTuple):
    """Some consecutive steps of a rollout. Arrays have the leading axes (ticks, lanes)."""

    number: Any = None  # of the episode. From the rollout's `count` on, a lane is only padding.
    age: Any = None
    states: Any = None  # as rows, like the observations
    observations: Any = None
    allowed: Any = None
    actions: Any = None
    rewards: Any = None
    durations: Any = None
    metrics: Any = None
    earned: Any = None  # in the episode, this step included: the reward, and then each metric
    ended: Any = None


class _Mode(NamedTuple):
    """What a compiled loop is specialised to."""

    space: Space
    fields: tuple[str, ...]
    sample: bool
    refill: bool  # whether a lane goes on to another episode
    lockstep: bool  # whether the policy is told the tick, rather than each episode's age


class Rollout:
    """Runs `count` episodes of a policy, or as many of them as there is room for at once.

    Args:
        fields: the parts of each `Trajectory` that the caller will read.
        first: the number of the first episode.
        endless: makes `count` a number of lanes, in which one episode follows another for ever.
        origins: the first states, in place of those from `reset`.
        limit: on the steps of an episode, in place of the objective's.
        sample: whether a stochastic policy samples its actions.
        compiled: false keeps to the host, for a rollout too short to repay compilation.
    """

    def __init__(
        self,
        environment: Environment,
        policy: Policy,
        seed: np.random.SeedSequence,
        count: int,
        *fields: str,
        first: int = 0,
        endless: bool = False,
        origins: Rows | None = None,
        limit: int | None = None,
        sample: bool = False,
        compiled: bool = True,
    ) -> None:
        self._environment, self._policy, self.tick, self.steps = environment, policy, 0, 0
        objective = environment.spec.objective
        self._env, room = environment.open(count)
        self._pure = compilable(environment, policy) if compiled else None
        self._lanes = lanes = _compiled_lanes(count, self._width) if self._pure else room
        refill = endless or bool(self._pure and not objective.staged)
        lockstep = objective.continuing or objective.staged or not refill
        self._mode = _Mode(environment.spec.actions, fields, sample, refill, lockstep)
        self.count = count if refill and not endless else min(count, lanes)
        self.end = np.uint32(_NO_END if endless else first + self.count)
        self._schedule = Schedule.of(
            seed.generate_state(2),
            objective,
            limit or objective.limit,
            min(self.count, lanes),
        )
        numbers = np.where(np.arange(lanes) < count, first + np.arange(lanes), _NO_END)
        self._episodes = self._begin(numbers.astype(np.uint32), origins)

    def run(self, ticks: int = NO_LIMIT) -> Iterator[Trajectory]:
        """Go on for so many steps of each lane, or until every episode has ended."""
        stop = self.tick + ticks
        while self.tick < stop and (np.asarray(self._episodes.number) < self.end).any():
            if trajectory := self._compiled(stop - self.tick) if self._pure else self._on_host():
                yield trajectory

    def states(self) -> Rows:
        """Those of an endless rollout, as rows. An outside environment shows only observations."""
        environment, states = self._environment, self._episodes.states
        if not isinstance(environment, Simulator):
            return self._env.observe(states)
        return environment.layout.pack(states)[: self.count] if self._pure else states

    @property
    def _width(self) -> int:
        environment: Any = self._environment
        return environment.layout.width + self._policy.initial_memory().size

    def _begin(self, numbers: np.ndarray, origins: Rows | None) -> Episodes:
        metrics = len(self._environment.metric_names) if "earned" in self._mode.fields else 0
        episodes = Episodes.begin(
            origins, self._policy.initial_memory(len(numbers)), numbers, metrics
        )
        seeds, env = episodes.seeds(self._schedule), self._env
        if not (self._pure and isinstance(env, CompiledSimulator)):
            return episodes._replace(
                states=env.reset(seeds) if origins is None else origins[: len(seeds)]
            )
        if origins is None:
            states = _reset(env.traced, seeds)
        else:
            states = env.layout.unpack(padded(origins, 0, len(numbers)))
        return jax.device_put(episodes._replace(states=states))

    def _on_host(self) -> Trajectory:
        episodes, mode, env = self._episodes, self._mode, self._env
        if not (live := episodes.number < self.end).all():
            episodes = take(episodes, live)
        episodes, step, _ = _step(env, self._policy, episodes, self._schedule, self.tick, mode)
        if step.ended.any():
            number = episodes.number.astype(np.int64) + self._schedule.stride
            again = step.ended & (number < self.end) & mode.refill
            if again.any():
                memory = self._policy.initial_memory(len(again))
                episodes = restart(env, episodes, again, memory, self._schedule)
            episodes = take(episodes, again | ~step.ended)
        self._episodes, self.tick, self.steps = episodes, self.tick + 1, self.steps + len(step.age)
        return Trajectory(**{name: getattr(step, name)[None] for name in mode.fields})

    def _compiled(self, ticks: int) -> Trajectory | None:
        simulator: Any = self._environment
        wide = {"states", "observations", "allowed"} & set(self._mode.fields)
        numbers = self._lanes * (self._width + self._mode.space.width if wide else 1)
        room = max(min(_CHUNK_STEPS // self._lanes, 4 * BATCH_NUMBERS // numbers), 1)
        memory = self._policy.initial_memory(1)
        bounds = np.int32(self.tick), np.int32(min(ticks, room)), self.end
        episodes, found = _run(
            simulator.traced,
            self._pure,
            self._episodes,
            memory,
            self._schedule,
            bounds,
            room,
            self._mode,
        )
        taken, steps, sound, trajectory = jax.device_get(found)
        if not sound:
            # The host's loop takes the same steps, and says what is wrong with one if anything is.
            before = jax.device_get(self._episodes)
            self._pure = None
            self._episodes = before._replace(states=simulator.layout.pack(before.states))
            return None
        self._episodes = episodes
        self.tick = self.tick + int(taken)
        self.steps = self.steps + int(steps)
        simulator.calls += int(steps)
        trajectory = take(trajectory, np.s_[:taken, : self.count])
        layouts = {"states": simulator.layout, "observations": simulator.observer.layout}
        rows = {
            name: layouts[name].pack(getattr(trajectory, name), 2) for name in wide - {"allowed"}
        }
        return trajectory._replace(**rows)


def sample_steps(
    environment: Environment,
    policy: Policy,
    seed: np.random.SeedSequence,
    steps: int,
    *,
    lanes: int = 0,
    sample: bool = False,
) -> Trajectory:
    """About so many steps in full detail, one to a row, from `lanes` episodes side by side."""
    objective, width = environment.spec.objective, environment.observer.layout.width
    steps = max(min(steps, 4 * BATCH_NUMBERS // width), 1)
    ticks = (
        objective.stages if objective.staged else min(objective.limit or NO_LIMIT, _SAMPLED_TICKS)
    )
    lanes, parts, left = lanes or max(steps // ticks, 1), [], steps
    # Under a step limit, episodes keep in step, since a policy may ask for the time.
    options: Any = {"endless": not objective.limit, "sample": sample, "compiled": False}
    fields = [name for name in Trajectory._fields if name != "earned"]
    while left > steps // 2:
        [noise] = seed.spawn(1)
        rollout = Rollout(environment, policy, noise, lanes, *fields, **options)
        parts += rollout.run(max(left // rollout.count, 1))
        left -= rollout.steps
    return jax.tree.map(lambda *ticks: np.concatenate([tick[0] for tick in ticks]), *parts)


def compilable(environment: Environment, policy: Policy) -> Any:
    """What a compiled loop would run, if the model is in JAX and the policy reads its pytrees."""
    layout = getattr(policy, "observer", environment.observer).layout
    fits = isinstance(environment, CompiledSimulator) and layout == environment.observer.layout
    return policy.for_rollouts() if fits else None


def _compiled_lanes(count: int, width: int) -> int:
    many = _CPU_LANES if xla.on_cpu() else _ACCELERATOR_LANES
    return fitting(_FEW_LANES if count <= _FEW_LANES else many, width)


def _step(
    env: VectorEnv, policy: Any, episodes: Episodes, schedule: Schedule, tick: Any, mode: _Mode
) -> tuple[Episodes, Trajectory, Steps]:
    """Observe, choose, and take the step."""
    states, memory, number, age, *_ = episodes
    observations = env.observe(states)
    allowed = env.allowed(states, observations)
    rng = KeyedRng(episodes.seeds(schedule)) if mode.sample else None
    time = tick if mode.lockstep else age
    actions, memory = policy.choose(memory, observations, allowed, time, rng)
    after, steps, ended = advance(env, episodes, actions, schedule)
    seen = number, age, states, observations, allowed
    gains = steps.rewards, steps.durations, steps.metrics, after.earned.total
    step = Trajectory(*seen, actions, *gains, ended)
    return after._replace(memory=memory.astype(episodes.memory.dtype)), step, steps


@jax.jit
def _reset(env: TracedEnv, seeds: Any) -> Any:
    return env.reset(seeds)


@xla.jit
def _run(
    env: TracedEnv,
    policy: Any,
    episodes: Episodes,
    memory: Any,
    schedule: Schedule,
    bounds: tuple[Any, Any, Any],
    room: int,
    mode: Any,
) -> tuple[Episodes, tuple[Any, Any, Any, Trajectory]]:
    """Up to `room` ticks: how many, their steps, whether all were sound, and what happened."""
    start, ticks, end = bounds

    def tick(index: Any, episodes: Episodes) -> tuple[Episodes, Trajectory, Any]:
        live = episodes.number < end
        episodes, step, steps = _step(env, policy, episodes, schedule, start + index, mode)
        sound = mode.space.permits(step.actions, step.allowed) & are_sound(episodes, steps)
        if mode.refill:
            again = partial(restart, env, episodes, step.ended, memory, schedule)
            episodes = if_any(step.ended, again, episodes)
        over = ~live | (step.ended & (not mode.refill))
        episodes = episodes._replace(number=jnp.where(over, np.uint32(_NO_END), episodes.number))
        return (
            episodes,
            Trajectory(**{name: getattr(step, name) for name in mode.fields}),
            sound | ~live,
        )

    def body(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        index, before, steps, sound, kept = carry
        after, step, fine = tick(index, before)
        kept = jax.tree.map(
            partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0), kept, step
        )
        return index + 1, after, steps + (before.number < end), sound & fine, kept

    def unfinished(carry: tuple[Any, ...]) -> Any:
        return (carry[0] < ticks) & (carry[1].number < end).any()

    shapes = jax.eval_shape(tick, start, episodes)[1]
    empty = jax.tree.map(lambda part: jnp.zeros((room, *part.shape), part.dtype), shapes)
    first = np.int32(0), episodes, jnp.zeros_like(episodes.age), episodes.age >= 0, empty
    taken, episodes, steps, sound, kept = jax.lax.while_loop(unfinished, body, first)
    return episodes, (taken, steps.sum(), sound.all(), kept)
