"""The default learner: an actor and a critic whose step sizes adapt by stochastic meta-descent."""

import math
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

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
# The pilot takes this share of a run. With fewer steps than these, it would show too little.
_PILOT_SHARE, _LEAST_PILOT = 0.02, 2000
# The decay of the GAE.
_TRACE = 0.87
# How far PPO lets a probability move from that of a replayed step. It falls as the steps do.
_FIRST_CLIP, _LEAST_CLIP = 0.7, 0.12
# On replayed steps a critic with any margin can run away. A logarithmic one is reined in otherwise.
_MARGINS, _LOGARITHMIC_MARGINS = (0.0, 0.0), (1.0, 0.3)
# After t steps there have been about _ROOT √t updates, one more for each batch's worth, and up to
# so many more from while steps were scarce.
_EARLY_UPDATES = 1000
_ROOT, _HEAD_START = 7.0, 1000.0
# Replay reaches back this share of the run so far, within so many batches' worth.
_WINDOW_SHARE, _WINDOW = 0.02, (10, 48)
# Steps grow over so many updates. They fall as one over the root of the steps past the second.
_WARM_UP, _SETTLING_STEPS = 10, 2e4
# The critic must keep up with the actor, so its steps are this many times as long.
_CRITIC_PACE, _CRITIC_POWER = 2.0, 0.3
_ACTOR_PACE, _ACTOR_POWER, _LENGTH_POWER = 1.7, 0.5, 0.45
# SMD looks only a short way ahead. Gains would fall too soon without a floor, and chase the last
# few episodes without a ceiling.
_LEAST_GAIN, _MOST_GAIN = 3e-3, 0.02
# The inputs' units close this share of the gap to a batch's. The actor reads them this far out.
_PACE, _FURTHEST = 0.002, 2.5
# Exploration falls with this power of the steps past so many, and by a last factor over the run.
_COOLING_POWER, _COOLING_STEPS, _LAST_FACTOR = 0.15, 1e4, 0.1
_BARRIER = 0.7
# A normal law's scale starts at the first of these (from a rule, the second), and stays below the
# third. It moves at this rate to where its noise costs so many times the barrier's temperature.
_DEVIATIONS, _DEVIATION_RATE, _NOISE_COST = (1.25, 0.5, 1.5), 0.05, 1.3
# A critic first looks this many steps ahead: where states may run away, and where episodes end.
_FIRST_HORIZONS = (5.0, 30.0)
# Over this share of a run, or so many steps, that grows to this share of a lane's steps.
_RAMP_SHARE, _RAMP_STEPS, _HORIZON_SHARE, _RAMP_POWER = 0.15, 4e5, 0.15, 1.5
# An endless episode is cut after about this many horizons.
_HORIZONS_LIVED = 2.0


class State(NamedTuple):
    nets: ActorCritic
    limits: Any  # the age at which each lane's episode is cut
    replay: Replay
    novelty: Novelty
    first_horizon: Any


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
        count, scales = min(int(_PILOT_SHARE * steps), MOST_STEPS), Scales.plain(interface)
        # The learner names a fault itself, and keeps its policy, if its own actions lead there.
        with suppress(SteadyError):
            if count >= _LEAST_PILOT:
                pilot = Pilot.run(environment, np.random.SeedSequence(seed), count)
                scales = pilot.scales(Collector(environment, environment.observer, interface))  # type: ignore[arg-type]
        if start is None:
            return scales
        count = max(count, min(_LEAST_PILOT, steps // 10), 1)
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
            )

        return stacked([one(seed) for seed in seeds])

    def update(self, interface: Interface, state: State, block: Block, clock: Clock) -> State:
        (steps, total), replay = clock, state.replay.including(block)
        novelty, done = state.novelty.including(interface, block.ticks, steps), steps / total
        lanes, batches = len(state.limits), steps / (replay.batch * _TICKS)
        ramp = (steps / jnp.minimum(_RAMP_SHARE * total, _RAMP_STEPS)).clip(max=1) ** _RAMP_POWER
        horizon = (
            state.first_horizon
            * (_HORIZON_SHARE * total / lanes / state.first_horizon).clip(min=1) ** ramp
        )
        temperature = barrier((1 + steps / _COOLING_STEPS) ** -_COOLING_POWER * _LAST_FACTOR**done)
        settled, left = 1 + steps / _SETTLING_STEPS, 1 - done + block.ticks.reward.size / total
        margins = _MARGINS if state.nets.critic.unit is None else _LOGARITHMIC_MARGINS
        update, myopia = Update(self._gains, interface, _TRACE, margins), (1 - done) / horizon
        if interface.objective.discount == 1:  # nothing shows beyond the model's own truncations
            myopia = jnp.maximum(
                myopia, replay.kept.ticks.truncated.sum() / (replay.count * _TICKS)
            )
        clip = (_FIRST_CLIP / jnp.sqrt(settled)).clip(min=_LEAST_CLIP)

        def improve(number: Any, nets: ActorCritic) -> ActorCritic:
            drawn = replay.drawn(number, jnp.clip(_WINDOW_SHARE * batches, *_WINDOW))
            nets = nets.following(interface, drawn, _PACE * (1 - done) ** 4)
            bonus = novelty.bonus(jax.vmap(nets.distance)(drawn.ticks.reached.inputs), done)
            drawn = drawn._replace(ticks=drawn.ticks._replace(reward=drawn.ticks.reward + bonus))
            share = left * ((number + 1) / _WARM_UP).clip(max=1)
            shares = _ACTOR_PACE * (total / _SETTLING_STEPS) ** -_LENGTH_POWER * share / settled**_ACTOR_POWER, _CRITIC_PACE * share / settled**_CRITIC_POWER
            stage = Stage(_BARRIER * temperature, 1 - myopia, clip, *shares)
            after, widening = update.with_widening(nets, drawn, stage)
            widening += _NOISE_COST * temperature / interface.head.size**0.5
            deviations = nets.deviations * jnp.exp(_DEVIATION_RATE * widening.clip(-1, 1))
            return typed_like(
                after._replace(deviations=deviations.clip(1e-3, _DEVIATIONS[-1])), nets
            )

        due = _ROOT * (jnp.sqrt(steps + _HEAD_START) - _HEAD_START**0.5) + batches
        due += _EARLY_UPDATES * (1 - 1 / settled)
        nets = jax.lax.fori_loop(state.nets.updates, due.astype(np.int32), improve, state.nets)
        # A run that has diverged must not pass NaN to the model, which would then get the blame.
        sound, before = (
            jnp.isfinite(nets.spreads.sum() + nets.actor.network.output.sum()),
            state.nets,
        )
        actor, deviations = select(
            sound, (nets.actor, nets.deviations), (before.actor, before.deviations)
        )
        nets, limits = nets._replace(actor=actor, deviations=deviations), state.limits
        if interface.objective.limit:
            limits = jnp.where(steps / lanes < limits, limits, NO_LIMIT)
        else:
            lives = _TICKS + _HORIZONS_LIVED * horizon / left * 2 ** np.linspace(-1, 1, lanes)
            limits = jnp.where(
                nets.distance(block.last.inputs) > FAR, _TICKS, lives.clip(max=2**30)
            )
        return State(nets, limits, replay, novelty, state.first_horizon)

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


def _first_lives(interface: Interface, lanes: int) -> np.ndarray:
    """Under a limit, first episodes are cut, or all lanes might keep to one clock for ever."""
    limit, shares = interface.objective.limit, np.linspace(1, 0, lanes, endpoint=False) ** 2
    return np.ceil(limit * shares if limit else np.full(lanes, NO_LIMIT)).astype(np.int32)
