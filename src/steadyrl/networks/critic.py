"""A network's estimate of the value of a state, in units that follow its targets."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import namespace
from .network import Network

# On a logarithmic scale, an error counts in full up to about this many times the value.
_LARGEST_ERROR = 30.0
# Its heights stop here, well short of what float32 can hold.
_HIGHEST = 50
# The range of the targets narrows this many times as slowly as their units move.
_LINGERING = 3
_TINY = 1e-12


class Critic(NamedTuple):
    """Its *height* is `level` + `scale` × the network's output.

    That is the value, unless values span orders of magnitude. They are then `unit` × sinh(height).
    """

    network: Network
    level: Any
    scale: Any
    unit: Any  # None on a linear scale
    reach: Any  # the lowest and the highest of recent targets
    bounds: Any  # of its heights

    @classmethod
    def new(cls, network: Network, unit: Any) -> Self:
        return cls(
            network,
            np.zeros((), np.float32),
            np.array(_TINY, np.float32),
            unit,
            np.zeros(2, np.float32),
            np.zeros(2, np.float32),
        )

    def height(self, inputs: Any) -> Any:
        """Never far outside the targets, so that extrapolation cannot feed on itself."""
        return (self.level + self.scale * self.network(inputs)[0]).clip(*self.bounds)

    def value(self, height: Any) -> Any:
        return height if self.unit is None else self.unit * namespace(height).sinh(height)

    def rise(self, change: Any, height: Any) -> Any:
        """A change of value, as one of height. The factor depends on the state alone."""
        if self.unit is None:
            return change
        xp = namespace(height)
        rise = _LARGEST_ERROR * xp.arcsinh(change / (_LARGEST_ERROR * self.unit * xp.cosh(height)))
        return rise / jax.lax.stop_gradient(xp.sqrt((rise**2).mean()).clip(min=1))

    def reined(self, targets: Any, earnable: Any) -> Any:
        """On a logarithmic scale, targets lie between 0 and what can be earned, where that shows.

        A bad policy's values may be infinite, and would then sustain themselves under a good one.
        """
        if self.unit is None:
            return targets
        most = jnp.arcsinh(earnable / self.unit)
        return jnp.where(most == 0, targets, targets.clip(most.clip(max=0), most.clip(min=0)))

    def following(self, targets: Any, pace: Any, margins: tuple[float, float]) -> Self:
        """The same heights, in units moved this share of the way to the targets' (PopArt).

        Heights may lie these `margins` below and above the targets, as multiples of their range.
        """
        level = self.level + pace * (targets.mean() - self.level)
        scale = self.scale + pace * (targets.std() + _TINY * (1 + abs(level)) - self.scale)
        hidden, output, direct = self.network
        direct = (self.scale * direct).at[0, -1].add(self.level - level)
        network = Network(hidden, self.scale / scale * output, direct / scale)
        seen = jnp.stack([targets.min(), targets.max()])
        reach = self.reach + jnp.where(
            (seen - self.reach) * np.array([-1, 1]) > 0, 1, pace / _LINGERING
        ) * (seen - self.reach)
        ends = jnp.stack([reach, reach + np.multiply([-1, 1], margins) * (reach[1] - reach[0])])
        ends = ends if self.unit is None else ends.clip(-_HIGHEST, _HIGHEST)
        return type(self)(network, level, scale, self.unit, *ends)

    def centred(self) -> Self:
        """For relative values, which may have any level: float32 resolves them best near 0."""
        level = self.level
        return self._replace(level=0 * level, reach=self.reach - level, bounds=self.bounds - level)
