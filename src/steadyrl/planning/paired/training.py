"""One iteration of paired policy gradient, as pure functions.

*Twins* are four episodes that start from one state and meet the same noise, and differ only in the
actions that they draw. A twin's advantage is its GAE minus the mean of its group, so the model's
noise cancels. Lanes are in the order (twin, group).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import namespace, take
from ...networks.critic import Critic
from ...networks.encoding import Encoding
from ...networks.experience import Actor, Collector, Lanes, Tick
from ...networks.heads import barrier
from ...networks.network import Network
from ...networks.optimiser import Gains, Optimiser
from ...simulation.noise import KeyedRng, episode_seeds
from ...simulation.rollout import Episodes, Schedule

TWINS, TICKS = 4, 16
# The decay of the GAE, and how far PPO lets a probability move on one block.
_TRACE, _CLIP = 0.85, 0.2
# Errors between twins are the slopes that the actor needs, so the critic counts them more.
_WITHIN = 3.0
# Units close this share of the gap to their block's in an iteration.
_PACE = 0.03
# Steps grow to their full length over so many iterations.
_WARM_UP = 10
# By its mean square in standard units, a state counts half, may restart, and must restart.
_UNUSUAL, _FAR, _RUNAWAY = 4.0, 16.0, 400.0
# Episodes restart with these chances an iteration: always, when far, and at first.
_RESTART, _FAR_RESTART, _EARLY_ITERATIONS = 0.01, 0.2, 20
# Discounted episodes last about these multiples of 1 / (1 − discount), and in the first phase all
# are short. Late states matter where rewards grow, and then the policy must have seen them.
_LIVES = (1.5, 1.5, 2.0, 8.0)
_TINY = 1e-20


class Phase(NamedTuple):
    """Some iterations over which the heat falls from `hot` to `cold`, and the steps to nothing."""

    end: Any
    length: Any
    hot: Any
    cold: Any
    myopia: Any  # taken off the discount at first, so that a bad policy's values stay finite

    def done(self, iteration: Any) -> Any:
        return 1 - (self.end - iteration) / self.length

    def heat(self, iteration: Any) -> Any:
        return self.hot * (self.cold / self.hot) ** self.done(iteration)

    def shortened(self, iteration: Any, most: float) -> "Phase":
        """With at most so many iterations to go, from the same heat."""
        if self.end - iteration <= most:
            return self
        left = math.floor(most)
        length = self.length * max(left, 0.5) / (self.end - iteration)
        return self._replace(end=np.float32(iteration + left), length=np.float32(length))


class Run(NamedTuple):
    """All that changes in training."""

    iteration: Any
    episodes: Episodes  # one for each group
    actor: Actor
    critic: Critic
    extras: Encoding  # of what only the critic reads
    optimisers: tuple[Optimiser, Optimiser]
    spreads: Any  # of the advantages: between groups, and between twins
    reach: Any  # the least and the greatest of each reading in this phase


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trainer:
    """A problem and the settings. Each block is gone through `epochs` times, in `batches`."""

    collector: Collector
    schedule: Schedule
    gains: Gains
    batches: int = field(metadata={"static": True})
    epochs: int = field(metadata={"static": True})

    def collect(self, run: Run, phase: Phase, boldness: Any = 1.0) -> tuple[Lanes, Tick]:
        """Follow each group's twins. The second pair draws the opposite of the first's noise."""
        head, groups = self.collector.interface.head, len(run.episodes.age)
        uniforms = self._rng(run, 0).random((groups, head.space.size * TICKS * TWINS // 2))
        noise = head.noise(uniforms.T.reshape(head.space.size, -1))
        noise = noise.reshape(head.space.size, TICKS, -1).swapaxes(0, 1)
        noise = boldness * namespace(noise).concatenate([noise, -noise], 2)
        lanes = self.collector.look(take(run.episodes, np.tile(np.arange(groups), TWINS)))
        tick = partial(self.collector.tick, run.actor, phase.heat(run.iteration), self.schedule)
        return _scan(tick, lanes, noise)

    def improve(self, run: Run, phase: Phase, last: Lanes, block: Tick, slopes: Any = None) -> Run:
        """Update both networks and their units on a block. `slopes` replace the actor's own."""
        head, trust = self.collector.interface.head, _trust(run, block)
        done, heat = phase.done(run.iteration), phase.heat(run.iteration)
        readings, extras = (
            _columns(block.readings, last.readings),
            _columns(block.extras, last.extras),
        )
        inputs, seen = _inputs(run, readings, extras)
        heights = run.critic.height(seen).reshape(TICKS + 1, -1)
        rises = self._advantages(run, phase, block, heights, trust)

        pace, targets = jnp.maximum(1 / (1 + run.iteration), _PACE), heights[:-1] + rises
        critic = run.critic.following(targets, pace)
        between, within = _split(trust * rises)
        spreads = jnp.sqrt(jnp.stack([(between**2).mean(), (within**2).mean()])) + _TINY
        spreads = run.spreads + pace * (spreads - run.spreads)

        def actor_gain(network: Network, inputs: Any, allowed: Any, *steps: Any) -> Any:
            choice, before, advantages = steps
            law = head.law(network(inputs), allowed.T, heat)
            ratios = jnp.exp((head.log_probability(law, choice) - before).clip(max=5))
            clipped = ratios.clip(1 - _CLIP, 1 + _CLIP)
            gain = jnp.minimum(ratios * advantages, clipped * advantages)
            return (gain + head.bonus(law, barrier(heat))).mean()

        def critic_gain(network: Network, seen: Any, targets: Any, trust: Any) -> Any:
            errors = trust * (critic.level + critic.scale * network(seen)[0] - targets)
            between, within = _split(errors.reshape(-1, block.reward.shape[1]))
            # The floor matters where twins never differ.
            scales = spreads + 1e-3 * spreads.sum()
            return (
                -((between / scales[0]) ** 2).mean() - _WITHIN * ((within / scales[1]) ** 2).mean()
            )

        share = ((done * phase.length + 1) / _WARM_UP).clip(max=1) * (1 - done)

        def update(carry: Any, batch: Any) -> tuple[Any, None]:
            (actor, values), (for_actor, for_critic) = carry
            own = jax.grad(actor_gain)(actor, *batch[0]) if slopes is None else slopes
            actor, for_actor = for_actor.climb(actor, own, self.gains, share)
            own = jax.grad(critic_gain)(values, *batch[1])
            values, for_critic = for_critic.climb(values, own, self.gains, share)
            return ((actor, values), (for_actor, for_critic)), None

        count = block.reward.size
        taken = (
            block.allowed.reshape(count, -1).T,
            _columns(block.choice),
            block.log_probability.ravel(),
        )
        for_actor = inputs[:, :count], *taken, (within / spreads[1]).ravel()
        for_critic = seen[:, :count], targets.ravel(), jnp.tile(trust, TICKS)
        batches = jax.tree.map(self._batched, (for_actor, for_critic))
        (actor, values), optimisers = jax.lax.fori_loop(
            0,
            self.epochs,
            lambda _, carry: jax.lax.scan(update, carry, batches)[0],
            ((run.actor.network, critic.network), run.optimisers),
        )

        interface, critic = self.collector.interface, critic._replace(network=values)
        # The inputs' units come to rest well before the networks do.
        pace = jnp.maximum(1 / (1 + run.iteration), _PACE * (1 - done) ** 4)
        weights = jnp.tile(trust, TICKS + 1)
        reach = jnp.stack(
            [jnp.minimum(run.reach[0], readings.min(1)), jnp.maximum(run.reach[1], readings.max(1))]
        )
        return run._replace(
            actor=Actor(
                run.actor.encoding.following(readings, weights, pace * interface.adapting), actor
            ),
            critic=critic.centred() if interface.objective.continuing else critic,
            extras=run.extras.following(extras, weights, pace),
            optimisers=optimisers,
            spreads=spreads,
            reach=reach,
        )

    def moved_on(self, run: Run, phase: Phase, last: Lanes) -> Run:
        """Each group goes on from where its first twin got to, or restarts.

        Early episodes are short, so that a bad first policy cannot run far.
        """
        objective, groups = self.collector.interface.objective, len(run.episodes.age)
        far = _distance(run, last.readings[:, :groups])
        if objective.limit:  # episodes must reach every stage, but not all at the same time
            chance = 1 / (1 + run.iteration)
        else:
            early = 1 / (1 + run.iteration / _EARLY_ITERATIONS)
            lives = _LIVES[0] + (phase.myopia == 0) * (np.resize(_LIVES, groups) - _LIVES[0])
            chance = _RESTART + 1 - objective.discount ** (TICKS / lives) + early
        chance += _FAR_RESTART * (far > _FAR) + (far > _RUNAWAY)
        restarts = self._rng(run, 1).random((groups,)) < chance
        episodes = self.collector.restarted(
            take(last.episodes, slice(groups)), restarts, self.schedule
        )
        return run._replace(iteration=run.iteration + 1, episodes=episodes)

    def path_returns(
        self, run: Run, phase: Phase, boldness: Any = 1.0
    ) -> tuple[Any, tuple[Lanes, Tick]]:
        """Each lane's rewards up to any ending, and the critic's value of the rest."""
        last, block = self.collect(run, phase, boldness)
        kept = jnp.cumprod(self._discount(run, phase) * ~(block.terminal | block.truncated), 0)
        rest = run.critic.value(run.critic.height(_inputs(run, last.readings, last.extras)[1]))
        returns = block.reward[0] + (kept[:-1] * block.reward[1:]).sum(0) + kept[-1] * rest
        return returns, (last, block)

    def path_gain(self, network: Network, run: Run, phase: Phase) -> tuple[Any, tuple[Lanes, Tick]]:
        """What the actor climbs where the gradient goes through the model."""
        run = run._replace(actor=run.actor._replace(network=network))
        returns, (last, block) = self.path_returns(run, phase)
        first = jax.lax.stop_gradient((block.readings[0], block.extras[0]))
        start = run.critic.height(_inputs(run, *first)[1])
        rises = run.critic.rise(returns - run.critic.value(start), start)
        rises *= _trust(run, block)
        scale = jnp.maximum(run.critic.scale, jax.lax.stop_gradient(rises).std())
        return rises.mean() / scale + block.bonus.mean(), (last, block)

    def _advantages(self, run: Run, phase: Phase, block: Tick, heights: Any, trust: Any) -> Any:
        """The GAE of each step, in the critic's units."""
        values = run.critic.value(heights)

        def after_truncations() -> Any:
            ends = run.critic.height(_inputs(run, *map(_columns, block.reached))[1])
            return jnp.where(block.truncated, run.critic.value(ends).reshape(TICKS, -1), values[1:])

        def earlier(later: Any, step: tuple[Any, Any]) -> tuple[Any, Any]:
            return (total := step[0] + step[1] * later), total

        later = jax.lax.cond(block.truncated.any(), after_truncations, lambda: values[1:])
        discounts = self._discount(run, phase) * ~block.terminal
        errors = block.reward + discounts * later - values[:-1]
        errors -= self.collector.interface.objective.continuing * (trust * errors).mean()
        steps = errors, _TRACE * discounts * ~block.truncated
        sums = jax.lax.scan(earlier, jnp.zeros_like(errors[0]), steps, reverse=True)[1]
        return run.critic.rise(sums, heights[:-1])

    def _discount(self, run: Run, phase: Phase) -> Any:
        """The objective's, from half way through a phase."""
        myopia = phase.myopia * (1 - 2 * phase.done(run.iteration)).clip(min=0) ** 3
        return self.collector.interface.objective.discount * (1 - myopia)

    def _rng(self, run: Run, purpose: int) -> KeyedRng:
        groups = namespace(run.episodes.age).arange(len(run.episodes.age))
        steps = 0 * groups + 2 * run.iteration + purpose
        return KeyedRng(episode_seeds(~self.schedule.origin, groups, steps))

    def _batched(self, columns: Any) -> Any:
        """With a first axis of batches, each of which has every so many ticks."""
        *rows, count = columns.shape
        ticks = columns.reshape(*rows, TICKS // self.batches, self.batches, count // TICKS)
        return jnp.moveaxis(ticks, -2, 0).reshape(self.batches, *rows, count // self.batches)


def _inputs(run: Run, readings: Any, extras: Any) -> tuple[Any, Any]:
    """The actor's and the critic's."""
    inputs = run.actor.encoding(readings)
    return inputs, jnp.concatenate([run.extras(extras)[:-1], inputs]) if len(extras) else inputs


def _distance(run: Run, readings: Any) -> Any:
    return (run.actor.encoding.standard(readings) ** 2).mean(0)


def _trust(run: Run, block: Tick) -> Any:
    """Groups that have run away count for less. The weight depends only on where they began."""
    trust = 1 / (1 + _distance(run, jax.lax.stop_gradient(block.readings[0])) / _UNUSUAL)
    return trust / trust.mean()


def _split(table: Any) -> tuple[Any, Any]:
    """Each group's mean at each tick, and each twin's difference from it."""
    twins = table.reshape(len(table), TWINS, -1)
    means = twins.mean(1, keepdims=True)
    return means, (twins - means).reshape(table.shape)


def _columns(ticks: Any, *last: Any) -> Any:
    """Arrays of the shape (ticks, rows, lanes), and perhaps one more tick, side by side."""
    ticks = jnp.concatenate([ticks, *(one[None] for one in last)])
    return ticks.swapaxes(0, 1).reshape(ticks.shape[1], len(ticks) * ticks.shape[2])


def _scan(step: Callable[[Any, Any], Any], carry: Any, inputs: Any) -> Any:
    if namespace(inputs) is not np:
        return jax.lax.scan(step, carry, inputs)
    outputs = []
    for one in inputs:
        carry, output = step(carry, one)
        outputs.append(output)
    return carry, jax.tree.map(lambda *parts: np.stack(parts), *outputs)
