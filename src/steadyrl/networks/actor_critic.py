"""The update of an actor and a critic that planning and learning share, as pure functions.

With Â a step's GAE less its baseline, in units of its spread, and ρ the ratio of its choice's
probability now to that when it was drawn, the actor climbs

    min(ρ Â, clip(ρ, 1 ± ε) Â) − β KL + the head's bonus,

and the critic moves toward its own value plus the GAE. Lanes are in the order (twin, group). The
baseline is the mean of a group's twins, or of the whole block for a learner, which has no twins.
The planner clips. The learner has the KL penalty instead: on replayed steps, clipping would
underweight a rare, costly event.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import if_any
from .critic import Critic
from .encoding import Actor, Encoding
from .experience import Block, Interface, Seen, Tick
from .network import Network
from .optimiser import Gains, Optimiser
from .pilot import Scales

# Errors between twins are the slopes that the actor needs, so the critic counts them more.
_WITHIN = 3.0
# The units of values and of advantages close this share of the gap to their block's in an update.
_PACE = 0.03
# By its mean square in standard units, a state is far from the usual ones; and counts half. Nearer
# ones must count in full, or a policy that mostly rests at its goal forgets the way there.
FAR, _UNUSUAL = 16.0, 32.0
# No step counts for more than this many of the present policy's.
_MOST_RATIO = 2.0
# A value is taken to be at most this many times what its step's reward would earn over the horizon.
_EARNABLE = 6.0
# A critic's steps are short beside an error in its level, so this share of that is mended at once.
_LEVELLING = 0.3
# The weight of a KL penalty grows up to this divergence, so that a faint signal can still move far.
_DIVERGENCE = 0.025
_TINY = 1e-20
_STATIC = {"static": True}


class ActorCritic(NamedTuple):
    """Both networks, and all else that an update changes."""

    actor: Actor
    deviations: Any  # the exploration scale of each number of an action, in a column
    critic: Critic
    privileged: Encoding  # of what only the critic reads
    optimisers: tuple[Optimiser, Optimiser]
    spreads: Any  # of the advantages: before and after the baseline is taken off
    updates: Any

    @classmethod
    def new(
        cls,
        interface: Interface,
        scales: Scales,
        hidden: tuple[int, ...],
        gains: Gains,
        rng: np.random.Generator,
    ) -> Self:
        size = scales.inputs.size
        actor = scales.network or Network.new(size, hidden, interface.head.outputs, rng)
        critic = Network.new(size + scales.privileged.size - 1, hidden, 1, rng)
        return cls(
            Actor(scales.inputs, actor),
            np.ones((interface.head.size, 1), np.float32),
            Critic.new(critic, scales.value_unit),
            scales.privileged,
            (Optimiser.new(actor, gains), Optimiser.new(critic, gains)),
            np.zeros(2, np.float32),
            np.zeros((), np.int32),
        )

    def critic_inputs(self, seen: Seen) -> Any:
        own = self.actor.encoding(seen.inputs)
        return (
            jnp.concatenate([self.privileged(seen.privileged)[:-1], own])
            if len(seen.privileged)
            else own
        )

    def height(self, seen: Seen) -> Any:
        return self.critic.height(self.critic_inputs(seen))

    def distance(self, inputs: Any) -> Any:
        """From the usual states."""
        return (self.actor.encoding.standard(inputs) ** 2).mean(0)

    def trust(self, block: Block) -> Any:
        """Lanes that have run away count for less. The weight depends only on where they began."""
        first = jax.lax.stop_gradient(block.ticks.seen.inputs[0])
        trust = 1 / (1 + (self.distance(first) / _UNUSUAL) ** 2)
        return trust / trust.mean()

    def following(self, interface: Interface, block: Block, pace: Any) -> Self:
        """With the inputs' units moved this share of the way to a block's, or more at first."""
        seen, pace = all_seen(block), jnp.maximum(pace, 1 / jnp.maximum(self.updates, 1))
        weights = jnp.tile(self.trust(block), len(block.ticks.reward) + 1)
        encoding = self.actor.encoding.following(seen.inputs, weights, pace * interface.adapting)
        beside_clock = np.arange(len(seen.privileged)) >= interface.clocked
        return self._replace(
            actor=self.actor._replace(encoding=encoding),
            privileged=self.privileged.following(seen.privileged, weights, pace * beside_clock),
        )


class Stage(NamedTuple):
    """Where training stands."""

    temperature: Any  # of the head's bonus
    discount: Any  # for each step, on top of the objective's
    trace: Any  # the decay of the GAE
    clip: Any  # ε
    actor_share: Any  # of a full step
    critic_share: Any
    weight_decay: Any = 0.0  # of the actor, at a gain of 1
    restraint: Any = 0.0  # β


class Findings(NamedTuple):
    """What an update saw."""

    widening: Any  # the slope of the actor's gain in the logarithm of each deviation
    persistence: Any  # the correlation of each temporal-difference error with the next


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Update:
    """Settings. A block is gone through `epochs` times, in `batches`."""

    gains: Gains
    interface: Interface = field(metadata=_STATIC)
    margins: tuple[float, float] = field(metadata=_STATIC)  # see `Critic.following`
    twins: int = field(default=1, metadata=_STATIC)
    batches: int = field(default=1, metadata=_STATIC)
    epochs: int = field(default=1, metadata=_STATIC)

    def __call__(
        self, nets: ActorCritic, block: Block, stage: Stage, slopes: Any = None
    ) -> tuple[ActorCritic, Findings]:
        """Both networks after learning from a block. `slopes` replace the actor's own."""
        head, ticks, trust = self.interface.head, block.ticks, nets.trust(block)
        (length, lanes), count, everything = ticks.reward.shape, ticks.reward.size, all_seen(block)
        seen = nets.critic_inputs(everything)
        heights = nets.critic.height(seen).reshape(length + 1, lanes)
        taken = (
            nets.actor.read(everything.inputs[:, :count]),
            ticks.allowed.reshape(count, -1).T,
            columns(ticks.choice),
            ticks.log_probability.ravel(),
        )

        def ratios_of(network: Network, deviations: Any, *taken: Any) -> tuple[Any, Any]:
            inputs, allowed, choice, before = taken
            law = head.law(network(inputs), allowed.T, deviations)
            return jnp.exp((head.log_probability(law, choice) - before).clip(max=5)), law

        # A learner replays steps of earlier policies. V-trace allows for that.
        weights = (
            jnp.ones(count)
            if self.twins > 1
            else ratios_of(nets.actor.network, nets.deviations, *taken)[0]
        )
        weights = weights.reshape(length, lanes).clip(max=1)
        errors = self._errors(nets, block, stage, heights, trust * weights)
        decays = stage.trace * self.discounts(ticks, stage.discount) * ~ticks.truncated
        rises = nets.critic.rise(_traced_sums(errors, decays, weights), heights[:-1])

        pace, targets = jnp.maximum(1 / (1 + nets.updates), _PACE), heights[:-1] + weights * rises
        if not self.interface.objective.limit:
            horizon = 1 / (1 - self.discounts(ticks, stage.discount).mean() + _TINY)
            targets = nets.critic.reined(targets, _EARNABLE * horizon * ticks.reward)
        critic = nets.critic.following(targets, pace, self.margins)
        if self.twins == 1:
            error = (trust * (targets - heights[:-1])).mean()
            critic = critic._replace(level=critic.level + _LEVELLING * error)
        shared, own = self._split(trust * rises)
        spreads = jnp.sqrt(jnp.stack([(shared**2).mean(), (own**2).mean()])) + _TINY
        spreads = nets.spreads + pace * (spreads - nets.spreads)

        def actor_gain(network: Network, deviations: Any, advantages: Any, *taken: Any) -> Any:
            ratios, law = ratios_of(network, deviations, *taken)
            clipped = ratios.clip(1 - stage.clip, 1 + stage.clip)
            gain = jnp.minimum(ratios * advantages, clipped * advantages)
            gain *= jax.lax.stop_gradient(_MOST_RATIO / ratios.clip(min=_MOST_RATIO))
            if self.twins == 1:
                near = ratios.clip(_TINY, _MOST_RATIO**2)
                divergence = (near - 1 - jnp.log(near)).mean()
                held = jax.lax.stop_gradient(divergence / _DIVERGENCE).clip(max=1)
                gain -= stage.restraint * held * divergence
            return (gain + head.bonus(law, stage.temperature)).mean()

        def critic_gain(network: Network, seen: Any, targets: Any, trust: Any) -> Any:
            errors = trust * (critic.level + critic.scale * network(seen)[0] - targets)
            shared, own = self._split(errors.reshape(-1, lanes))
            # The floor matters where twins never differ.
            scales = spreads + 1e-3 * spreads.sum()
            within = _WITHIN * ((own / scales[1]) ** 2).mean() if self.twins > 1 else 0
            return -((shared / scales[0]) ** 2).mean() - within

        def climb(carry: Any, batch: Any) -> tuple[Any, Any]:
            (actor, values), (for_actor, for_critic) = carry
            found, widening = jax.grad(actor_gain, (0, 1))(actor, nets.deviations, *batch[0])
            actor, for_actor = for_actor.climb(
                actor, slopes or found, self.gains, stage.actor_share, stage.weight_decay
            )
            found = jax.grad(critic_gain)(values, *batch[1])
            values, for_critic = for_critic.climb(values, found, self.gains, stage.critic_share)
            return ((actor, values), (for_actor, for_critic)), widening * nets.deviations

        for_actor = (own / spreads[1]).ravel(), *taken
        for_critic = seen[:, :count], targets.ravel(), jnp.tile(trust, length)
        first = (nets.actor.network, critic.network), nets.optimisers
        ((actor, values), optimisers), widening = self._passes(
            climb, first, (for_actor, for_critic), lanes
        )
        critic = critic._replace(network=values)
        after = nets._replace(
            actor=nets.actor._replace(network=actor),
            critic=critic.centred() if self.interface.objective.continuing else critic,
            optimisers=optimisers,
            spreads=spreads,
            updates=nets.updates + 1,
        )
        persistence = _persistence(nets.critic.rise(errors, heights[:-1]), trust * weights, ticks)
        return after, Findings(widening, persistence)

    def discounts(self, ticks: Tick, each_step: Any) -> Any:
        """The weight of the value that follows each step."""
        discount = self.interface.objective.discount
        return each_step * (discount**ticks.duration if discount < 1 else 1) * ~ticks.terminal

    def _errors(
        self, nets: ActorCritic, block: Block, stage: Stage, heights: Any, counted: Any
    ) -> Any:
        """The temporal-difference error of each step."""
        ticks, values = block.ticks, nets.critic.value(heights)

        def after_truncations() -> Any:
            ends = nets.critic.value(nets.height(jax.tree.map(columns, ticks.reached)))
            return jnp.where(ticks.truncated, ends.reshape(ticks.reward.shape), values[1:])

        later = if_any(ticks.truncated, after_truncations, values[1:])
        errors = ticks.reward + self.discounts(ticks, stage.discount) * later - values[:-1]
        if not self.interface.objective.continuing:
            return errors
        # Time costs the average reward. Were that taken from the errors, they could feed on it.
        rate = (counted * ticks.reward).sum() / ((counted * ticks.duration).sum() + _TINY)
        errors -= rate * ticks.duration
        return errors - (counted * errors).sum() / (counted.sum() + _TINY)

    def _split(self, table: Any) -> tuple[Any, Any]:
        """Each group's mean at each tick, and each step's difference from its baseline."""
        if self.twins == 1:
            return table, table - table.mean()
        twins = table.reshape(len(table), self.twins, -1)
        means = twins.mean(1, keepdims=True)
        return means, (twins - means).reshape(table.shape)

    def _passes(self, climb: Any, first: Any, steps: Any, lanes: int) -> Any:
        """Climb on each batch in turn. A batch has every so many ticks."""
        if self.batches * self.epochs == 1:
            return climb(first, steps)

        def batched(part: Any) -> Any:
            *rows, count = part.shape
            ticks = part.reshape(*rows, -1, self.batches, lanes)
            return jnp.moveaxis(ticks, -2, 0).reshape(self.batches, *rows, count // self.batches)

        batches = jax.tree.map(batched, steps)
        return jax.lax.fori_loop(
            0, self.epochs, lambda _, c: jax.lax.scan(climb, c, batches)[0], first
        ), None


def _traced_sums(errors: Any, decays: Any, weights: Any) -> Any:
    """The GAE of each step, with V-trace's `weights` on those that follow it."""

    def earlier(later: Any, step: tuple[Any, Any, Any]) -> tuple[Any, Any]:
        error, decay, weight = step
        return weight * (total := error + decay * later), total

    steps = errors, decays, weights
    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), steps, reverse=True)[1]


def _persistence(errors: Any, weights: Any, ticks: Tick) -> Any:
    """Noise gives 0. Where the critic's own errors dominate, they persist from step to step."""
    centred, goes_on = weights * (errors - errors.mean()), ~(ticks.truncated | ticks.terminal)
    return (goes_on[:-1] * centred[:-1] * centred[1:]).sum() / ((centred**2).sum() + _TINY)


def all_seen(block: Block) -> Seen:
    """Every tick's, and then the last, side by side."""
    return jax.tree.map(columns, block.ticks.seen, block.last)


def columns(ticks: Any, *last: Any) -> Any:
    """Arrays of the shape (ticks, rows, lanes), and perhaps one more tick, side by side."""
    ticks = jnp.concatenate([ticks, *(one[None] for one in last)])
    return ticks.swapaxes(0, 1).reshape(ticks.shape[1], len(ticks) * ticks.shape[2])
