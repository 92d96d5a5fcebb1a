"""A bonus for unusual states, for as long as rewards give nothing to climb.

That is so if the first rewards do not persist from step to step: they are constant, or depend on
the action alone, as a cost of acting does. It ends once enough steps have stood out from those.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from ..networks.experience import Interface, Tick

# The first rewards are those of so many steps. They persist if each is nearer to the next than to
# a distant one, by this excess of cases. A correlation would see only the largest rewards.
_FIRST_STEPS, _PERSISTENT = 800, 0.12
# A step stands out if it ends its episode early, or beats the mean of those by so many deviations.
_STANDS_OUT, _CLUES = 3.0, 8
# The bonus is for a state's mean square in standard units, up to this. It is over half way.
_FURTHEST, _LAST_SHARE = 5.5, 0.5
_RESOLUTION = 1e-5


class Novelty(NamedTuple):
    moments: Any  # of the first rewards: their mean, their variance and their persistence
    clues: Any

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.zeros(3, np.float32), np.float32(0))

    def including(self, interface: Interface, ticks: Tick, steps: Any) -> "Novelty":
        rewards, first = ticks.reward, steps <= max(_FIRST_STEPS, ticks.reward.size)
        distant = jnp.roll(rewards, (len(rewards) // 2, 1), (0, 1))
        nearer = jnp.sign(abs(rewards - distant)[1:] - abs(jnp.diff(rewards, axis=0)))
        own = jnp.stack([rewards.mean(), rewards.var(), nearer.mean()])
        moments = self.moments + first * rewards.size / steps * (own - self.moments)
        mean, variance, _ = moments
        high = rewards > mean + _STANDS_OUT * jnp.sqrt(variance) + _RESOLUTION * abs(mean)
        early = ticks.terminal & ~interface.at_limit(ticks.reached)
        return Novelty(moments, self.clues + jnp.sum(high | early))

    def bonus(self, distances: Any, done: Any) -> Any:
        """For reaching states so far from the usual ones, when this share of the run is done."""
        mean, variance, persistence = self.moments
        flat, stake = persistence < _PERSISTENT, abs(mean) + jnp.sqrt(variance)
        left = (1 - self.clues / _CLUES).clip(min=0) * (1 - done / _LAST_SHARE).clip(min=0)
        return flat * left * jnp.where(stake > 0, stake, 1) * distances.clip(max=_FURTHEST)
