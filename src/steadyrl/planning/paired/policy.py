"""The policy of paired policy gradient, with what its training can say of a state."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jax.tree_util import register_dataclass

from ...arrays import namespace
from ...networks.critic import Critic
from ...networks.policy import ActorPolicy
from ...policy import View
from ..greedy_policy import GreedyPolicy


@register_dataclass
@dataclass(frozen=True, eq=False)
class PairedPolicy(ActorPolicy, GreedyPolicy):  # pyright: ignore[reportIncompatibleVariableOverride]
    critic: Critic  # for the actor's inputs alone
    barrier: Any  # the weight of the barrier in training, in the critic's units
    widest_gap: Any  # between two actions' values, in those units
    low: Any  # the range of each feature in training
    high: Any

    stochastic = False

    def values(self, view: View, stage: int) -> Any:
        """The critic's value, less each action's loss as the barrier implies it from its rarity."""
        xp, memory = namespace(view.features), self.initial_memory(len(view.features))
        inputs = self.network_inputs(view, memory, stage)
        [[law]], inputs = self.law(inputs, view.allowed), self.actor.encoding(inputs)
        rarity = xp.exp(-law.clip(min=-50)) / view.allowed.sum(1)
        gaps = self.barrier * (rarity - rarity.min(0))
        gaps = gaps / (1 + gaps / self.widest_gap)
        return self.critic.value(self.critic.height(inputs) - gaps.astype(float)).T

    def norms(self, view: View, stage: int) -> Any:
        """That of the weights on the two ends of a feature's range, for the furthest feature."""
        beyond = abs(view.features - view.features.clip(self.low, self.high))
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = namespace(beyond).where(beyond > 0, beyond / (self.high - self.low), 0)
        return 1 + 2 * shares.max(1)
