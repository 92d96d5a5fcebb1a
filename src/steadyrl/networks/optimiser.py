"""Orthogonalised steps, with a gain for each layer that adapts by stochastic meta-descent.

With g a layer's gradient and m its momentum, the direction d is m with all its singular values set
to about 1, as in Muon, times the size of m beside its usual size. Then

    ln γ += μ cos(g, v);   θ += γ d;   v ← λv + γ d

This is Schraudolph's SMD (1999) without its curvature term, and with g·v taken as a cosine.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

_MOMENTUM, _TRACE = 0.9, 0.99
# A Newton–Schulz polynomial that trades exact convergence for speed, and its number of rounds.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5
# At a gain of 1, each weight moves by about this much.
_STEP = 0.2
# A step is as many times as long as the momentum is beside its usual size, up to this. Steps of one
# length would follow the median gradient, and so underweight a rare, costly event.
_USUAL_PACE, _LONGEST = 0.02, 5.0
# Added to a norm. The squares of numbers much below it would vanish in float32.
_TINY = 1e-12


class Gains(NamedTuple):
    """How gains start and adapt."""

    first: Any
    meta: Any  # μ
    least: Any  # a gain that starts below this can only rise
    most: Any


class Optimiser(NamedTuple):
    """Its state. Each part is a tree like the network."""

    momentum: Any
    gains: Any  # γ
    sensitivity: Any  # v
    usual: Any  # the running mean of the momentum's norm

    @classmethod
    def new(cls, network: Any, gains: Gains) -> Self:
        zeros = jax.tree.map(np.zeros_like, network)
        first = np.float32(min(gains.first, gains.most))
        return cls(
            zeros,
            jax.tree.map(lambda _: first, network),
            zeros,
            jax.tree.map(lambda _: np.float32(0), network),
        )

    def climb(
        self, network: Any, slopes: Any, limits: Gains, share: Any, decay: Any = 0.0
    ) -> tuple[Any, Self]:
        """The network after this `share` of a step up its slopes, and the next state.

        Weights shrink by `decay` times their gain.
        """
        layers, structure = jax.tree.flatten(network)
        slopes = jax.tree.leaves(slopes)

        def climbed(
            layer: Any, slope: Any, momentum: Any, gain: Any, trace: Any, usual: Any
        ) -> tuple[Any, ...]:
            momentum = _MOMENTUM * momentum + slope
            cosine = jnp.sum(slope * trace) / (_norm(slope) * _norm(trace) + _TINY)
            gain = jnp.clip(
                gain * jnp.exp(limits.meta * cosine), jnp.minimum(gain, limits.least), limits.most
            )
            size = _norm(ahead := slope + _MOMENTUM * momentum)
            usual = jnp.where(usual > 0, usual + _USUAL_PACE * (size - usual), size)
            length = (
                gain * _STEP * max(layer.shape) ** 0.5 * (size / (usual + _TINY)).clip(max=_LONGEST)
            )
            step = length * _orthogonal(ahead / (size + _TINY))
            return (
                layer + share * (step - decay * gain * layer),
                momentum,
                gain,
                _TRACE * trace + step,
                usual,
            )

        found = map(climbed, layers, slopes, *map(jax.tree.leaves, self))
        network, *state = map(structure.unflatten, zip(*found, strict=True))
        return network, type(self)(*state)


def _orthogonal(matrix: Any) -> Any:
    """Of a matrix whose norm is 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _POLYNOMIAL

    def improved(_: Any, matrix: Any) -> Any:
        gram = matrix @ matrix.T
        return a * matrix + (b * gram + c * gram @ gram) @ matrix

    return jax.lax.fori_loop(0, _ROUNDS, improved, matrix) if len(matrix) > 1 else matrix


def _norm(matrix: Any) -> Any:
    return jnp.sqrt(jnp.sum(matrix**2))
