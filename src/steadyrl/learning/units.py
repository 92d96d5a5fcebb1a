"""The units in which the default learner works, measured from experience."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..networks.mlp import standardise
from .task import Task, Transition

# Moments cover about this many blocks, so that they move much more slowly than the networks.
_WINDOW = 1000
# A deviation is never taken to be below this share of the size, where float32 has only noise.
_RESOLUTION, _TINY = 1e-5, 1e-18
# Novelty is rewarded until this many steps have stood out from the rest.
_CLUES = 8


class Moments(NamedTuple):
    mean: Array
    variance: Array

    @property
    def deviation(self) -> Array:
        """The standard deviation, kept safe to divide by."""
        return jnp.sqrt(self.variance) + _RESOLUTION * abs(self.mean) + _TINY

    def including(self, batch: Float[Array, "n ..."], weight: Array) -> "Moments":
        shift = batch.mean(0) - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * batch.var(0)
        return Moments(self.mean + weight * shift, variance)


class Units(NamedTuple):
    """A value is `level` + `spread` × the critic's own. No scale of the model's reaches it."""

    inputs: Moments
    means: Array  # of the reward, and of the share of later value that a step loses
    level: Array  # the constant that best fits Bellman's equation
    residuals: Moments  # of that fit
    blocks: Array  # up to the window
    clues: Array  # steps that ended an episode, or paid differently from their block's first

    @classmethod
    def unknown(cls, task: Task) -> "Units":
        zero, inputs = jnp.zeros(()), Moments(jnp.zeros(task.input_size), jnp.ones(task.input_size))
        return cls(inputs, jnp.zeros(2), zero, Moments(zero, zero), zero, zero)

    @property
    def spread(self) -> Array:
        return self.residuals.deviation + 10 * _RESOLUTION * abs(self.means[0])

    def including(self, task: Task, block: Transition) -> "Units":
        blocks = jnp.minimum(self.blocks + 1, _WINDOW)
        rewards, leaks = block.reward.ravel(), 1 - task.discounts(block).ravel()
        means = self.means + (jnp.stack([rewards, leaks]).mean(1) - self.means) / blocks
        # Without discounting, nothing has leaked before the first episode ends.
        level = means[0] / jnp.maximum(means[1], 1 / (task.limit or jnp.inf))
        clues = jnp.sum((rewards != rewards[0]) | block.terminal.ravel())
        return Units(
            self.inputs.including(block.inputs.reshape(len(rewards), -1), 1 / blocks),
            means,
            level,
            self.residuals.including(rewards - level * leaks, 1 / blocks),
            blocks,
            jnp.minimum(self.clues + clues, _CLUES),
        )

    def convert(self, task: Task, steps: Transition) -> Transition:
        """Steps with standardised inputs and rewards.

        While all steps pay alike there is nothing to climb, so unusual inputs earn a bonus.
        """
        inputs, next_inputs = (
            standardise(given, self.inputs.mean, self.inputs.deviation)
            for given in (steps.inputs, steps.next_inputs)
        )
        reward = (steps.reward - self.level * (1 - task.discounts(steps))) / self.spread
        bonus = (1 - self.clues / _CLUES) * (jnp.mean(next_inputs**2, -1) - 1)
        return steps._replace(inputs=inputs, next_inputs=next_inputs, reward=reward + bonus)
