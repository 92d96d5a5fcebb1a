"""The chain of Zanette et al. (2019), reconstructed from their Figure 2."""

from collections.abc import Callable
from functools import cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import special

from ..errors import require_count
from ..model import Model, Step
from ..objectives import FiniteHorizon

Table = Float[np.ndarray, "states 2"]


def _as_array(seed: int) -> Any:
    """Compiled code takes an array as an argument, so a new seed compiles nothing."""
    require_count("feature_seed", seed, least=0)
    return np.uint32(seed % 2**32)


class Chain(Model):
    """Walk to a reward at the far end of a chain, in just enough time, or settle for a small one.

    There are N = `length` states and as many stages, and the walk starts in state 0. Left is
    certain; right slips one state to the left with probability 1/N. Acting in the first state pays
    N(1/10N, 1), and in the last N(1, 1). The features of a pair are Q*_t(s, a) and a uniform draw
    that `feature_seed` fixes, so Q* is exactly linear in them.
    """

    length: int = 50
    feature_seed: int = eqx.field(default=0, converter=_as_array)

    num_actions = 2
    action_values = ("left", "right")

    def __check_init__(self) -> None:
        require_count("length", self.length, least=2)

    @property
    def objective(self) -> FiniteHorizon:
        return FiniteHorizon(self.length)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array(0)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        footing, noise = jax.random.normal(key, (2,))
        slips = footing < special.ndtri(1 / self.length)
        move = jnp.where((action == 1) & ~slips, 1, -1)
        mean = jnp.asarray(_mean_rewards(self.length))[state]
        reward = jnp.where(mean > 0, mean + noise, 0)
        return Step(jnp.clip(state + move, 0, self.length - 1), reward)

    def action_features(self, observations: np.ndarray, time: int) -> np.ndarray:
        draws = np.random.default_rng(int(self.feature_seed)).random((self.length, 2))
        return np.stack([_optimal_q(self.length)[time], draws], -1)[observations]

    def loss(self, act: Callable[[np.ndarray, int], np.ndarray]) -> float:
        """The exact V* − V^π at the start, for a policy's `act(states, time)`."""
        values = np.zeros(self.length)
        for time in reversed(range(self.length)):
            reachable = np.arange(time + 1)
            values[reachable] = _backup(values)[reachable, act(reachable, time)]
        return float(_optimal_q(self.length)[0][0].max() - values[0])


def _mean_rewards(length: int) -> Float[np.ndarray, " states"]:
    return np.r_[1 / (10 * length), np.zeros(length - 2), 1.0]


def _backup(values: Float[np.ndarray, " states"]) -> Table:
    """Exact action values, given the next stage's state values."""
    length = len(values)
    left, right = np.append(values[0], values[:-1]), np.append(values[1:], values[-1])
    moves = np.column_stack([left, right + (left - right) / length])
    return _mean_rewards(length)[:, None] + moves


@cache
def _optimal_q(length: int) -> tuple[Table, ...]:
    tables = [_backup(np.zeros(length))]
    while len(tables) < length:
        tables.append(_backup(tables[-1].max(1)))
    return tuple(reversed(tables))
