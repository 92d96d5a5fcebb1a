"""The default learner: an actor and a critic whose step sizes adapt by stochastic meta-descent."""

import math
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import select, stacked, typed_like
from ..errors import SteadyError, require_within
from ..networks.actor_critic import FAR, ActorCritic, Stage, Update
from ..networks.experience import Block, Collector, Interface
from ..networks.heads import barrier
from ..networks.imitation import starting_from
from ..networks.network import require_widths
from ..networks.optimiser import Gains
from ..networks.pilot import MOST_STEPS, Pilot, Scales
from ..networks.policy import ActorPolicy
from ..policy import Observer, Policy
from ..simulation.environment import Environment
from ..simulation.rollout import NO_LIMIT
from ..spec import ModelSpec
from .learner import Behaviour, Clock, Diagnostics, Learner
from .novelty import Novelty
from .replay import Replay

# These were chosen together, on the problems of docs/learning-results.md.

# The steps of a stretch. A run has 8 lanes, and twice as many from each of these numbers of steps.
_TICKS, _FEWEST_LANES, _WIDER_FROM = 25, 8, (2e5, 1e6, 1e7)
# The pilot takes this share of a run, and no fewer steps than these. A short run has none.
_PILOT_SHARE, _LEAST_PILOT, _SHORT_RUN = 0.02, 2000, 40_000
# Persistent temporal-difference errors are the critic's own, and others are noise. From the first
# of these correlations to the second, the GAE's decay rises and the actor's weights stop decaying.
_PERSISTENCES, _TRACES, _WEIGHT_DECAY, _PERSISTENCE_PACE = (-0.05, 0.2), (0.8, 0.97), 0.08, 0.02
# The KL penalty's weight. It falls with a normal law's scale, or a narrow law could hardly move.
_RESTRAINT = 0.5
# On replayed steps a critic with any margin can run away. A logarithmic one is reined in otherwise.
_MARGINS, _LOGARITHMIC_MARGINS = (0.0, 0.0), (1.0, 0.3)
# After t steps there have been about _ROOT √t updates, one more for each batch's worth, and up to
# so many more from while steps were scarce.
_ROOT, _HEAD_START, _EARLY_UPDATES = 7.0, 1000.0, 2500
# Replay reaches back this share of the run so far, within so many batches' worth.
_WINDOW_SHARE, _WINDOW = 0.04, (10, 48)
# Steps grow over so many updates. Then they fall with a power of the steps past the second.
_WARM_UP, _SETTLING_STEPS = 10, 2e4
# The actor's first length, that power, and one by which a long run shortens it; then the critic's.
_ACTOR_PACE, _ACTOR_POWER, _LENGTH_POWER, _CRITIC_PACE, _CRITIC_POWER = 1.7, 0.35, 0.15, 2.2, 0.3
# SMD looks only a short way ahead. Gains would fall too soon without a floor, and chase the last
# few episodes without a ceiling.
_LEAST_GAIN, _MOST_GAIN = 3e-3, 0.02
# The inputs' units close this share of the gap to a batch's. The actor's saturate this far out.
_PACE, _FURTHEST = 0.015, 3.5
# Exploration falls with this power of the steps past so many, and by a last factor over the run.
_COOLING_POWER, _COOLING_STEPS, _LAST_FACTOR = 0.15, 1e4, 0.1
_BARRIER = 0.7
# A normal law's scale starts at the first of these (from a rule, the second), and stays below the
# third. It moves at this rate to where its noise costs so many times the barrier's temperature.
_DEVIATIONS, _DEVIATION_RATE, _NOISE_COST = (1.25, 0.5, 1.5), 0.1, 1.3
# A critic first looks this many steps ahead: where states may run away, and where episodes end.
_FIRST_HORIZONS = (5.0, 30.0)
# Over this share of a run, or so many steps, that grows to this share of a lane's steps.
_RAMP_SHARE, _RAMP_STEPS, _HORIZON_SHARE, _RAMP_POWER = 0.1, 4e5, 0.3, 1.5


class State(NamedTuple):
    nets: ActorCritic
    limits: Any  # the age at which each lane's episode is cut
    replay: Replay
    novelty: Novelty
    first_horizon: Any
    persistence: Any  # of temporal-difference errors, as a running mean


class SmdActorCritic(Learner):
    """An actor-critic that needs no tuning, for any objective, actions and hidden state.

    It has the networks and the update of `PairedGradient`, but learns from replayed stretches of
    its own experience, under V-trace. SMD sets a gain for each layer. Its horizon, exploration and
    steps are scheduled over the run, so that it ends on the objective that was given.
    docs/learning.md has the details.

    Attributes:
        gain: where every gain starts. One above the ceiling of 0.02 starts there.
        meta_gain: how fast gains adapt. With 0 they are fixed.
        hidden: the units in each hidden layer of the actor and of the critic.

    >>> result = sr.learn(sr.problems.ThreeState(), sr.SmdActorCritic(), steps=4000)
    >>> round(result.value.mean, 2)
    0.8
    """

    gain: float = 0.01
    meta_gain: float = 0.01
    hidden: tuple[int, ...] = (32, 32)

    ticks: ClassVar[int] = _TICKS
    keeps_best: ClassVar[bool] = True
    semi_markov: ClassVar[bool] = True

    def __check_init__(self) -> None:
        require_within(0, math.inf, gain=self.gain)
        require_within(0, 1, meta_gain=self.meta_gain)
        require_widths(self.hidden)

    def lanes(self, steps: int) -> int:
        return _FEWEST_LANES << sum(steps >= least for least in _WIDER_FROM)

    def interface(self, spec: ModelSpec, features: int) -> Interface:
        return Interface.of(spec, features)

    def prepare(
        self,
        environment: Environment,
        interface: Interface,
        steps: int,
        seed: int,
        start: Policy | None,
    ) -> Scales:
        count = int(np.clip(_PILOT_SHARE * steps, min(_LEAST_PILOT, steps // 10 + 1), MOST_STEPS))
        scales = Scales.plain(interface)
        # The learner names a fault itself, and keeps its policy, if its own actions lead there.
        with suppress(SteadyError):
            if steps >= _SHORT_RUN:
                pilot = Pilot.run(environment, np.random.SeedSequence(seed), count)
                scales = pilot.scales(Collector(environment, environment.observer, interface))  # type: ignore[arg-type]
        if start is None:
            return scales
        return starting_from(
            start, environment, interface, scales, self.hidden, np.random.SeedSequence(seed), count
        )

    def init(
        self, interface: Interface, scales: Scales, blank: Block, batch: int, seeds: np.ndarray
    ) -> Any:
        def one(seed: np.ndarray) -> State:
            nets = ActorCritic.new(
                interface, scales, self.hidden, self._gains, np.random.default_rng(seed)
            )
            actor, from_rule = nets.actor, scales.network is not None
            if not from_rule:  # the inputs' units are not known yet, so they must not matter
                actor = actor._replace(
                    network=actor.network._replace(output=0 * actor.network.output)
                )
            deviations = nets.deviations * np.float32(_DEVIATIONS[from_rule])
            return State(
                nets._replace(
                    actor=actor._replace(furthest=np.float32(_FURTHEST)), deviations=deviations
                ),
                _first_lives(interface, blank.ticks.reward.shape[1]),
                Replay.empty(blank, batch, _WINDOW[1]),
                Novelty.unknown(),
                np.float32(_FIRST_HORIZONS[from_rule or bool(interface.objective.limit)]),
                np.float32(0),
            )

        return stacked([one(seed) for seed in seeds])

    def update(self, interface: Interface, state: State, block: Block, clock: Clock) -> State:
        replay, lanes = state.replay.including(block), len(state.limits)
        novelty = state.novelty.including(interface, block.ticks, clock.steps)
        schedule = _Schedule.of(clock, block, state)
        batches = clock.steps / (replay.batch * _TICKS)
        myopia = (1 - schedule.done) / schedule.horizon
        if interface.objective.discount == 1:  # nothing shows beyond the model's own truncations
            myopia = myopia.clip(min=replay.kept.ticks.truncated.sum() / (replay.count * _TICKS))
        margins = _MARGINS if state.nets.critic.unit is None else _LOGARITHMIC_MARGINS
        update = Update(self._gains, interface, margins)

        def improve(number: Any, carry: tuple[ActorCritic, Any]) -> tuple[ActorCritic, Any]:
            nets, persistence = carry
            drawn = replay.drawn(number, jnp.clip(_WINDOW_SHARE * batches, *_WINDOW))
            nets = nets.following(interface, drawn, _PACE * (1 - schedule.done) ** 4)
            distances = jax.vmap(nets.distance)(drawn.ticks.reached.inputs)
            rewards = drawn.ticks.reward + novelty.bonus(distances, schedule.done)
            drawn = drawn._replace(ticks=drawn.ticks._replace(reward=rewards))
            nets, found = update(nets, drawn, schedule.stage(nets, persistence, myopia))
            widening = (
                found.widening + _NOISE_COST * schedule.temperature / interface.head.size**0.5
            )
            deviations = nets.deviations * jnp.exp(_DEVIATION_RATE * widening.clip(-1, 1))
            nets = nets._replace(deviations=deviations.clip(1e-3, _DEVIATIONS[-1]))
            persistence += _PERSISTENCE_PACE * (found.persistence - persistence)
            return typed_like((nets, persistence), carry)

        due = _ROOT * (jnp.sqrt(clock.steps + _HEAD_START) - _HEAD_START**0.5) + batches
        due = (due + _EARLY_UPDATES * (1 - 1 / schedule.settled)).astype(np.int32)
        before = state.nets
        nets, persistence = jax.lax.fori_loop(
            before.updates, due, improve, (before, state.persistence)
        )
        # A run that has diverged must not pass NaN to the model, which would then get the blame.
        sound = jnp.isfinite(nets.spreads.sum() + nets.actor.network.output.sum())
        actor, deviations = select(sound, nets[:2], before[:2])
        nets = nets._replace(actor=actor, deviations=deviations)
        if interface.objective.limit:
            limits = jnp.where(clock.steps / lanes < state.limits, state.limits, NO_LIMIT)
        else:
            lives = _TICKS + schedule.horizon / schedule.left * 2 ** np.linspace(-1, 1, lanes)
            limits = jnp.where(
                nets.distance(block.last.inputs) > FAR, _TICKS, lives.clip(max=2**30)
            )
        return State(nets, limits, replay, novelty, state.first_horizon, persistence)

    def behaviour(self, interface: Interface, state: State) -> Behaviour:
        return Behaviour(state.nets.actor, state.nets.deviations, state.limits)

    def learned(self, state: State) -> tuple[Any, ...]:
        """With the spreads, which show a divergence."""
        return state.nets.actor, state.nets.deviations, state.nets.spreads

    def policy(self, observer: Observer, interface: Interface, learned: Any) -> ActorPolicy:
        return ActorPolicy.of(observer, interface, *learned[:2])

    def diagnostics(self, state: State) -> Diagnostics:
        return Diagnostics(*(optimiser.gains for optimiser in state.nets.optimisers))

    @property
    def _gains(self) -> Gains:
        return Gains(*np.array([self.gain, self.meta_gain, _LEAST_GAIN, _MOST_GAIN], np.float32))


class _Schedule(NamedTuple):
    """What depends on how far a run has come."""

    done: Any  # as a share of the run
    left: Any  # the same, with the latest block
    settled: Any  # 1 at first, and then in proportion to the steps
    length: Any  # of the run, in the same units
    horizon: Any
    temperature: Any

    @classmethod
    def of(cls, clock: Clock, block: Block, state: State) -> Self:
        (steps, total), first = clock, state.first_horizon
        done, longest = steps / total, _HORIZON_SHARE * total / len(state.limits)
        ramp = (steps / jnp.minimum(_RAMP_SHARE * total, _RAMP_STEPS)).clip(max=1) ** _RAMP_POWER
        return cls(
            done,
            1 - done + block.ticks.reward.size / total,
            1 + steps / _SETTLING_STEPS,
            total / _SETTLING_STEPS,
            first * (longest / first).clip(min=1) ** ramp,
            barrier((1 + steps / _COOLING_STEPS) ** -_COOLING_POWER * _LAST_FACTOR**done),
        )

    def stage(self, nets: ActorCritic, persistence: Any, myopia: Any) -> Stage:
        (low, high), (shortest, longest) = _PERSISTENCES, _TRACES
        bias = ((persistence - low) / (high - low)).clip(0, 1)
        share = self.left * ((nets.updates + 1) / _WARM_UP).clip(max=1)
        return Stage(
            temperature=_BARRIER * self.temperature,
            discount=1 - myopia,
            trace=shortest + bias * (longest - shortest),
            clip=np.inf,
            actor_share=_ACTOR_PACE
            * share
            / self.settled**_ACTOR_POWER
            / self.length**_LENGTH_POWER,
            critic_share=_CRITIC_PACE * share / self.settled**_CRITIC_POWER,
            weight_decay=_WEIGHT_DECAY * (1 - bias),
            restraint=_RESTRAINT * nets.deviations.min(),
        )


def _first_lives(interface: Interface, lanes: int) -> np.ndarray:
    """Under a limit, first episodes are cut, or all lanes might keep to one clock for ever."""
    limit, shares = interface.objective.limit, np.linspace(1, 0, lanes, endpoint=False) ** 2
    return np.ceil(limit * shares if limit else np.full(lanes, NO_LIMIT)).astype(np.int32)
