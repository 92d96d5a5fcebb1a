"""The two three-state problems of Schraudolph, Yu and Aberdeen (2005), Figure 1."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Average

_LIKELY = 0.8


class ThreeState(Model):
    """Baxter's three-state chain, where the greedy action is the best. The optimum is 0.8.

    Each state has two successors. An action picks the one that is reached with probability 0.8,
    and the reward is paid on arrival.
    """

    num_actions = 2
    objective = Average()

    _features: ClassVar = ((12 / 18, 6 / 18), (6 / 18, 12 / 18), (5 / 18, 5 / 18))
    _rewards: ClassVar = (0.0, 0.0, 1.0)
    _successors: ClassVar = ((1, 2), (0, 2), (1, 2))

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.randint(key, (), 0, 3)

    def starts(self) -> tuple[Array, Array]:
        return jnp.arange(3), jnp.full(3, 1 / 3)

    def features(self, observation: Array) -> Array:
        return jnp.array(self._features)[observation]

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        return self._move(state, jnp.where(jax.random.bernoulli(key, _LIKELY), action, 1 - action))

    def outcomes(self, state: Array, action: Array) -> tuple[Step, Array]:
        return self._move(state, jnp.array([action, 1 - action])), jnp.array([_LIKELY, 1 - _LIKELY])

    def _move(self, state: Array, branch: Array) -> Step:
        after = jnp.array(self._successors)[state, branch]
        return Step(after, jnp.array(self._rewards)[after])


class ThreeStateHard(ThreeState):
    """Three states with deceptive rewards and ill-conditioned features. The optimum is 2.6.

    The graph is reconstructed from the paper's figure.
    """

    _features: ClassVar = ((6.0, 12 / 18), (12.0, 6 / 18), (5.0, 5 / 18))
    _rewards: ClassVar = (1.0, -1.0, 8.0)
    _successors: ClassVar = ((1, 0), (0, 2), (1, 0))
