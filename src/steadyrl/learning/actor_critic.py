"""The default learner: an actor and a critic whose step sizes adapt by stochastic meta-descent."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from ..errors import SteadyError, require_count, require_within
from ..networks.mlp import Mlp, flatten
from .learner import Diagnostics, Learner
from .replay import STRETCH, STRETCHES, Experience, Replay, advantages
from .smd import MetaDescentState, smd
from .task import FORESIGHT, Task, Transition
from .units import Units

# All of these are in standardised units. They were chosen together, on the built-in problems.

# The decay of the critic's trace. Less trusts the critic too far, and more adds noise.
_TRACE = 0.92
# The weight of the KL divergence from the reference policy, and the share of the gap that it closes
# in an update. Their ratio is the length of a natural-gradient step.
_PULL, _FOLLOW = 4.0, 0.05
# The first entropy bonus. It keeps every action tried until the critic can rank them.
_ENTROPY = 0.15
# After this many steps, the bonus and the ceiling on gains fall as one over their square root.
_COOLING_STEPS = 1e4
# A block gets √(this / steps so far) updates, rounded up: many while experience is scarce, and one
# once the simulator's speed is what matters.
_SCARCE_STEPS, _MOST_UPDATES = 1e6, 32
# Importance ratios are cut at this for the actor, and at 1 for the critic.
_MOST_RATIO = 2.0
# Advantages are divided by their RMS over this many updates, plus a floor, so that a policy with
# nothing left to learn does not chase noise.
_ADVANTAGE_WINDOW, _ADVANTAGE_FLOOR = 20, 0.01
# A value sums about FORESIGHT independent rewards of unit spread.
_VALUE_SCALE = math.sqrt(FORESIGHT)
# Under the floor, the policy all but stops. The ceiling is there because SMD looks only a short
# way ahead: it would let the critic chase the last few episodes.
_LEAST_GAIN, _MOST_GAIN = 5e-5, 1e-2
# The policy that is handed over is averaged over about this share of the run.
_AVERAGED_SHARE = 0.05


class Fit(NamedTuple):
    """What one update changes. Networks are flat vectors."""

    actor: Array
    critic: Array
    reference: Array
    actor_smd: MetaDescentState
    critic_smd: MetaDescentState
    advantage_square: Array


class ActorCriticState(NamedTuple):
    fit: Fit
    averaged: Array
    units: Units
    replay: Replay


class SmdActorCritic(Learner):
    """An actor-critic that needs no tuning, for any objective, masks and hidden state.

    After each block of 200 steps it takes some batches of recent experience. On each, the critic
    moves toward V-trace returns, and the actor climbs

        ratio × advantage + τ entropy − 4 KL(reference ‖ actor),

    where the reference is a running average of the actor. Both move by `smd`, with Gauss–Newton
    curvature. Nothing depends on the total number of steps, so a longer run extends a shorter one.

    Args:
        gain: where every gain starts. One above the ceiling of 0.01 starts there.
        meta_gain: how fast gains adapt. With 0 they only follow the ceiling down.
        hidden: the tanh units in each hidden layer of either network.
    """

    gain: float = 1e-3
    meta_gain: float = 0.1
    hidden: tuple[int, ...] = (32, 32)

    lanes: ClassVar[int] = STRETCHES
    remembers: ClassVar[bool] = True

    def __check_init__(self) -> None:
        require_within(0, math.inf, gain=self.gain)
        require_within(0, 1, meta_gain=self.meta_gain)
        if not isinstance(self.hidden, tuple):
            raise SteadyError(f"hidden must be a tuple, such as (64, 64), not {self.hidden!r}.")
        for width in self.hidden:
            require_count("Each of hidden", width)

    def ticks(self, lanes: int) -> int:
        return STRETCH * math.ceil(STRETCHES / lanes)

    def init(self, task: Task, lanes: int, key: PRNGKeyArray) -> ActorCriticState:
        ranges = [_first_ranges(self._blank(task, n)) for n in (task.distribution.outputs, 1)]
        both = jnp.concatenate(ranges)
        both *= jax.random.uniform(key, both.shape, minval=-1)
        actor, critic = jnp.split(both, [len(ranges[0])])
        start = self._optimiser().init
        fit = Fit(actor, critic, actor, start(actor), start(critic), jnp.zeros(()))  # type: ignore[arg-type]
        replay = Replay.empty(task, lanes * self.ticks(lanes))
        return ActorCriticState(fit, actor, Units.unknown(task), replay)

    def update(
        self, task: Task, state: ActorCriticState, block: Transition, steps: Array
    ) -> ActorCriticState:
        actions = task.distribution
        outputs = actions.mask(self.acting_network(task, state)(block.inputs), block.allowed)
        chosen = actions.log_probability(outputs, block.choice)
        replay = state.replay.including(Experience(block, chosen))
        units = state.units.including(task, block)
        heat = 1 / jnp.sqrt(1 + steps / _COOLING_STEPS)

        def improve(number: Array, fit: Fit) -> Fit:
            taken, chosen = replay.batch(number)
            return self._improve(task, fit, Experience(units.convert(task, taken), chosen), heat)

        updates = jnp.minimum(jnp.ceil(jnp.sqrt(_SCARCE_STEPS / steps)), _MOST_UPDATES)
        fit = jax.lax.fori_loop(0, updates.astype(int), improve, state.fit)
        weight = jnp.minimum(block.reward.size / (_AVERAGED_SHARE * steps), 1)
        averaged = state.averaged + weight * (fit.reference - state.averaged)
        return ActorCriticState(fit, averaged, units, replay)

    def acting_network(self, task: Task, state: ActorCriticState) -> Mlp:
        return _standardising(self._actor(task, state.fit.actor), state.units)

    def learned_network(self, task: Task, state: ActorCriticState) -> Mlp:
        return _standardising(self._actor(task, state.averaged), state.units)

    def values(self, task: Task, state: ActorCriticState, inputs: Array) -> Array:
        """The critic's discounted values, in the model's units."""
        critic = _standardising(self._critic(task, state.fit.critic), state.units)
        return state.units.level + state.units.spread * _VALUE_SCALE * critic(inputs)[..., 0]

    def diagnostics(self, state: ActorCriticState) -> Diagnostics:
        return Diagnostics(state.fit.actor_smd.gains, state.fit.critic_smd.gains)

    def _improve(self, task: Task, fit: Fit, batch: Experience, heat: Array) -> Fit:
        """One update of both networks, on standardised steps."""
        actions, steps, entropy = task.distribution, batch.steps, _ENTROPY * heat

        def policy(actor: Array) -> Array:
            return actions.mask(self._actor(task, actor)(steps.inputs), steps.allowed)

        def value(critic: Array, inputs: Array = steps.inputs) -> Array:
            return _VALUE_SCALE * self._critic(task, critic)(inputs)[:, 0]

        outputs, actor_tangent = jax.linearize(policy, fit.actor)
        values, critic_tangent = jax.linearize(value, fit.critic)
        log_ratios = actions.log_probability(outputs, steps.choice) - batch.log_probability
        ratios = jnp.minimum(jnp.exp(log_ratios), _MOST_RATIO)
        weights, discounts = jnp.minimum(ratios, 1), task.discounts(steps)
        errors = steps.reward + discounts * value(fit.critic, steps.next_inputs) - values
        advantage = advantages(errors, _TRACE * discounts * ~steps.cut, weights)
        critic, critic_smd = self._climb(
            fit.critic, fit.critic_smd, heat, critic_tangent, weights * advantage, lambda x: x
        )

        advantage -= jnp.sum(ratios * advantage) / (ratios.sum() + 1e-9)
        square, window = fit.advantage_square, jnp.minimum(critic_smd.steps, _ADVANTAGE_WINDOW)
        square += (jnp.mean(ratios * advantage**2) - square) / window
        credit, reference = (
            ratios * advantage / (jnp.sqrt(square) + _ADVANTAGE_FLOOR),
            policy(fit.reference),
        )

        def objective(outputs: Array) -> Array:
            earned = credit * actions.log_probability(outputs, steps.choice)
            restraint = _PULL * actions.divergence(reference, outputs)
            return jnp.sum(earned + entropy * actions.entropy(outputs) - restraint)

        def curvature(moves: Array) -> Array:
            return (_PULL + entropy) * actions.fisher(outputs, moves)

        actor, actor_smd = self._climb(
            fit.actor, fit.actor_smd, heat, actor_tangent, jax.grad(objective)(outputs), curvature
        )
        followed = fit.reference + _FOLLOW * (actor - fit.reference)
        return Fit(actor, critic, followed, actor_smd, critic_smd, square)

    def _climb(
        self,
        parameters: Array,
        state: MetaDescentState,
        heat: Array,
        tangent: Callable[[Array], Array],
        slopes: Array,
        curvature: Callable[[Array], Array],
    ) -> tuple[Array, MetaDescentState]:
        """One SMD step, given the objective's slopes and negative curvature in the outputs."""
        adjoint = jax.linear_transpose(tangent, parameters)
        state = state._replace(gains=jnp.minimum(state.gains, _MOST_GAIN * heat))
        change, after = self._optimiser().update(
            -adjoint(slopes)[0], state, curvature_fn=lambda v: adjoint(curvature(tangent(v)))[0]
        )
        return parameters + change, after  # type: ignore[operator, return-value]

    def _optimiser(self) -> optax.GradientTransformationExtraArgs:
        return smd(self.gain, self.meta_gain, least_gain=_LEAST_GAIN, most_gain=_MOST_GAIN)

    def _blank(self, task: Task, outputs: int) -> Mlp:
        return Mlp.zeros((task.input_size, *self.hidden, outputs))

    def _actor(self, task: Task, parameters: Array) -> Mlp:
        return flatten(self._blank(task, task.distribution.outputs))[1](parameters)

    def _critic(self, task: Task, parameters: Array) -> Mlp:
        return flatten(self._blank(task, 1))[1](parameters)


def _first_ranges(blank: Mlp) -> Array:
    """How far from 0 each parameter starts.

    Weights keep a unit variance, the first biases spread the units over the inputs' range, and the
    last layer is 0, for a uniform policy and a flat critic.
    """
    weights = [np.full(weight.shape, math.sqrt(3 / len(weight))) for weight in blank.weights]
    biases = [blank.biases[0] + 1, *blank.biases[1:]]
    weights[-1], biases[-1] = blank.weights[-1], blank.biases[-1]
    return flatten(Mlp(tuple(weights), tuple(biases)))[0]


def _standardising(network: Mlp, units: Units) -> Mlp:
    return replace(network, center=units.inputs.mean, scale=units.inputs.deviation)
