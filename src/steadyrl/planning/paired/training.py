"""One iteration of paired policy gradient, as pure functions.

*Twins* are four episodes that start from one state and meet the same noise, and differ only in the
actions that they draw. A twin's advantage is its GAE minus the mean of its group, so the model's
noise cancels. Lanes are in the order (twin, group).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ...arrays import namespace, stacked, take
from ...networks.actor_critic import FAR, ActorCritic, Stage, Update, all_seen, columns
from ...networks.experience import Block, Collector
from ...networks.heads import barrier
from ...networks.network import Network
from ...simulation.noise import KeyedRng, episode_seeds
from ...simulation.rollout import Episodes, Schedule

TWINS, TICKS = 4, 16
# The inputs' units close this share of the gap to their block's in an iteration.
_PACE = 0.03
# The decay of the GAE, and how far PPO lets a probability move on one block.
_TRACE, _CLIP = 0.85, 0.2
# Steps grow to their full length over so many iterations.
_WARM_UP = 10
# Episodes restart with these chances an iteration: always, when far, and at first.
_RESTART, _FAR_RESTART, _EARLY_ITERATIONS = 0.01, 0.2, 20
# From this mean square in standard units, a state must restart.
_RUNAWAY = 400.0
# Discounted episodes last about these multiples of 1 / (1 − discount), and in the first phase all
# are short. Late states matter where rewards grow, and then the policy must have seen them.
_LIVES = (1.5, 1.5, 2.0, 8.0)


class Phase(NamedTuple):
    """Some iterations over which the exploration scale falls, and the steps fall to nothing."""

    end: Any
    length: Any
    first_scale: Any
    last_scale: Any
    myopia: Any  # taken off the discount at first, so that a bad policy's values stay finite

    def done(self, iteration: Any) -> Any:
        return 1 - (self.end - iteration) / self.length

    def exploration(self, iteration: Any) -> Any:
        return self.first_scale * (self.last_scale / self.first_scale) ** self.done(iteration)

    def shortened(self, iteration: Any, most: float) -> "Phase":
        """With at most so many iterations to go, from the same exploration."""
        if self.end - iteration <= most:
            return self
        left = math.floor(most)
        length = self.length * max(left, 0.5) / (self.end - iteration)
        return self._replace(end=np.float32(iteration + left), length=np.float32(length))


class Run(NamedTuple):
    """All that changes in training."""

    iteration: Any
    episodes: Episodes  # one for each group
    nets: ActorCritic
    reach: Any  # the least and the greatest of each input in this phase

    @property
    def groups(self) -> int:
        return len(self.episodes.age)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trainer:
    """A problem and the settings."""

    collector: Collector
    schedule: Schedule
    update: Update

    def collect(self, run: Run, phase: Phase, noise_scale: Any = 1.0) -> tuple[Episodes, Block]:
        """Follow each group's twins. The second pair draws the opposite of the first's noise."""
        head, groups = self.update.interface.head, run.groups
        uniforms = self._rng(run, 0).random((groups, head.size * TICKS * TWINS // 2))
        noise = head.noise(uniforms.T.reshape(head.size, -1))
        # A product, since XLA would not vectorise the draws inside a concatenation.
        signs = np.array([[1], [-1]], np.float32)
        noise = noise.reshape(head.size, TICKS, 1, -1).swapaxes(0, 1) * signs
        noise = noise_scale * noise.reshape(TICKS, head.size, -1)
        lanes = self.collector.look(take(run.episodes, np.tile(np.arange(groups), TWINS)))
        tick = partial(
            self.collector.tick, run.nets.actor, self._deviations(run, phase), self.schedule
        )
        last, ticks = _scan(tick, lanes, noise)
        return last.episodes, Block(ticks, last.seen)

    def improve(self, run: Run, phase: Phase, block: Block, slopes: Any = None) -> Run:
        """Update both networks and their units on a block. `slopes` replace the actor's own."""
        done = phase.done(run.iteration)
        nets = run.nets._replace(deviations=self._deviations(run, phase))
        share = ((done * phase.length + 1) / _WARM_UP).clip(max=1) * (1 - done)
        stage = Stage(
            barrier(phase.exploration(run.iteration)),
            self._discount(run, phase),
            _TRACE,
            _CLIP,
            share,
            share,
        )
        nets, _ = self.update(nets, block, stage, slopes)
        # The inputs' units come to rest well before the networks do.
        nets = nets.following(self.update.interface, block, _PACE * (1 - done) ** 4)
        inputs, (low, high) = all_seen(block).inputs, run.reach
        reach = jnp.stack([jnp.minimum(low, inputs.min(1)), jnp.maximum(high, inputs.max(1))])
        return run._replace(nets=nets, reach=reach)

    def moved_on(self, run: Run, phase: Phase, reached: Episodes, block: Block) -> Run:
        """Each group goes on from where its first twin got to, or restarts.

        Early episodes are short, so that a bad first policy cannot run far.
        """
        objective, groups = self.update.interface.objective, run.groups
        far = run.nets.distance(block.last.inputs[:, :groups])
        if objective.limit:  # episodes must reach every stage, but not all at the same time
            chance = 1 / (1 + run.iteration)
        else:
            early = 1 / (1 + run.iteration / _EARLY_ITERATIONS)
            lives = _LIVES[0] + (phase.myopia == 0) * (np.resize(_LIVES, groups) - _LIVES[0])
            time = block.ticks.duration[:, :groups].sum(0)
            chance = _RESTART + 1 - objective.discount ** (time / lives) + early
        chance += _FAR_RESTART * (far > FAR) + (far > _RUNAWAY)
        restarts = self._rng(run, 1).random((groups,)) < chance
        episodes = self.collector.restarted(take(reached, slice(groups)), restarts, self.schedule)
        return run._replace(iteration=run.iteration + 1, episodes=episodes)

    def path_returns(
        self, run: Run, phase: Phase, noise_scale: Any = 1.0
    ) -> tuple[Any, tuple[Episodes, Block]]:
        """Each lane's rewards up to any ending, and the critic's value of the rest."""
        reached, block = self.collect(run, phase, noise_scale)
        ticks, critic = block.ticks, run.nets.critic
        discounts = self.update.discounts(ticks, self._discount(run, phase))
        kept = jnp.cumprod(discounts * ~ticks.truncated, 0)
        rest = critic.value(run.nets.height(block.last))
        returns = ticks.reward[0] + (kept[:-1] * ticks.reward[1:]).sum(0) + kept[-1] * rest
        return returns, (reached, block)

    def path_gain(
        self, network: Network, run: Run, phase: Phase
    ) -> tuple[Any, tuple[Episodes, Block]]:
        """What the actor climbs where the gradient goes through the model."""
        nets = run.nets._replace(actor=run.nets.actor._replace(network=network))
        returns, (reached, block) = self.path_returns(run._replace(nets=nets), phase)
        head, ticks = self.update.interface.head, jax.lax.stop_gradient(block.ticks)
        start = nets.height(take(ticks.seen, 0))
        rises = nets.critic.rise(returns - nets.critic.value(start), start) * nets.trust(block)
        scale = jnp.maximum(nets.critic.scale, jax.lax.stop_gradient(rises).std())
        allowed = ticks.allowed.reshape(ticks.reward.size, -1)
        law = head.law(
            nets.actor(columns(ticks.seen.inputs)), allowed, self._deviations(run, phase)
        )
        bonus = head.bonus(law, barrier(phase.exploration(run.iteration)))
        return rises.mean() / scale + bonus.mean(), (reached, block)

    def _deviations(self, run: Run, phase: Phase) -> Any:
        return phase.exploration(run.iteration) + 0 * run.nets.deviations

    def _discount(self, run: Run, phase: Phase) -> Any:
        """What is laid on top of the objective's: none, from half way through a phase."""
        return 1 - phase.myopia * (1 - 2 * phase.done(run.iteration)).clip(min=0) ** 3

    def _rng(self, run: Run, purpose: int) -> KeyedRng:
        groups = namespace(run.episodes.age).arange(run.groups)
        steps = 0 * groups + 2 * run.iteration + purpose
        return KeyedRng(episode_seeds(~self.schedule.origin, groups, steps))


def _scan(step: Callable[[Any, Any], Any], carry: Any, inputs: Any) -> Any:
    if namespace(inputs) is not np:
        return jax.lax.scan(step, carry, inputs)
    outputs = []
    for one in inputs:
        carry, output = step(carry, one)
        outputs.append(output)
    return carry, stacked(outputs)
