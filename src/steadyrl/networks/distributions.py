"""From a network's outputs to actions. Outputs are on the last axis, and batches before it.

A *choice* is what a distribution draws, and an *action* is what the model is given.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..arrays import namespace

# The logit of a forbidden action. It is finite, so that 0 × logit is 0.
_FORBIDDEN = -1e30


@dataclass(frozen=True)
class Softmax:
    """Discrete actions, with one logit for each."""

    count: int

    @property
    def outputs(self) -> int:
        return self.count

    @property
    def code_size(self) -> int:
        return self.count

    def blank(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Room for this many masks and choices."""
        return jnp.zeros((*shape, self.count), bool), jnp.zeros(shape, int)

    def possible(self, allowed: Any) -> Any:
        return allowed.any(-1)

    def mask(self, outputs: Any, allowed: Any) -> Any:
        return namespace(outputs, allowed).where(allowed, outputs, _FORBIDDEN)

    def probabilities(self, outputs: Any) -> Any:
        weights = namespace(outputs).exp(outputs - outputs.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def sample(self, outputs: Any, allowed: Any, rng: Any) -> Any:
        return self.drawn(outputs, allowed, rng.random((len(outputs),)) - 0.5)

    def drawn(self, outputs: Any, allowed: Any, noise: Any) -> Any:
        """Invert the distribution function at ½ + noise. Even NaN gives an allowed action."""
        probabilities = self.probabilities(outputs)
        below = probabilities.cumsum(-1) - probabilities
        return (np.arange(self.count) * (allowed & ~(below > noise[..., None] + 0.5))).max(-1)

    def mode(self, outputs: Any) -> Any:
        return outputs.argmax(-1)

    def action(self, choice: Any, allowed: Any) -> Any:
        return choice

    def encode(self, choice: Any) -> Any:
        """A choice as a vector, for a policy's memory."""
        return 1.0 * (choice[..., None] == np.arange(self.count))

    def log_probability(self, outputs: Array, choice: Array) -> Array:
        return jnp.sum(self.encode(choice) * jax.nn.log_softmax(outputs), -1)

    def score(self, outputs: Array, choice: Array) -> Array:
        """The gradient of the log-probability, u − z."""
        return self.encode(choice) - self.probabilities(outputs)

    def fisher(self, outputs: Array, direction: Array) -> Array:
        """The Fisher matrix times a direction p, z p − z (zᵀp)."""
        probabilities = self.probabilities(outputs)
        return probabilities * (direction - jnp.sum(probabilities * direction, -1, keepdims=True))

    def entropy(self, outputs: Array) -> Array:
        logs = jax.nn.log_softmax(outputs)
        return -jnp.sum(jnp.exp(logs) * logs, -1)

    def divergence(self, reference: Array, outputs: Array) -> Array:
        """KL(reference ‖ outputs)."""
        logs = jax.nn.log_softmax(reference)
        return jnp.sum(jnp.exp(logs) * (logs - jax.nn.log_softmax(outputs)), -1)


@dataclass(frozen=True)
class Gaussian:
    """Continuous actions, with a mean and a deviation for each number.

    Choices are in units where the bounds are ±1. An action is a choice clipped to them.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    # The mean may pass a bound by enough to make the bound itself all but certain.
    furthest_mean: float = 1.5
    least_deviation: float = 0.01  # at 0, scores are infinite

    @property
    def outputs(self) -> int:
        return 2 * len(self.low)

    @property
    def code_size(self) -> int:
        return len(self.low)

    def blank(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return jnp.zeros((*shape, 2 * len(self.low))), jnp.zeros((*shape, len(self.low)))

    def possible(self, allowed: Any) -> Any:
        return allowed[..., 0] <= allowed[..., len(self.low)]

    def mask(self, outputs: Any, allowed: Any) -> Any:
        return outputs

    def sample(self, outputs: Any, allowed: Any, rng: Any) -> Any:
        return self.drawn(outputs, allowed, rng.standard_normal((len(outputs), len(self.low))))

    def drawn(self, outputs: Any, allowed: Any, noise: Any) -> Any:
        mean, deviation = self._moments(outputs)
        return mean + deviation * noise

    def mode(self, outputs: Any) -> Any:
        return self._moments(outputs)[0]

    def action(self, choice: Any, allowed: Any) -> Any:
        low, high = np.array(self.low), np.array(self.high)
        action = low + (high - low) * (self.encode(choice) + 1) / 2
        return action.clip(low, high).reshape(*choice.shape[:-1], *self.shape)

    def encode(self, choice: Any) -> Any:
        # A diverged run must not pass NaN to the model, which would then get the blame.
        return namespace(choice).nan_to_num(choice).clip(-1, 1)

    def log_probability(self, outputs: Array, choice: Array) -> Array:
        return jnp.sum(jax.scipy.stats.norm.logpdf(choice, *self._moments(outputs)), -1)

    def score(self, outputs: Array, choice: Array) -> Array:
        return jax.grad(lambda outputs: self.log_probability(outputs, choice).sum())(outputs)

    def fisher(self, outputs: Array, direction: Array) -> Array:
        gradient = jax.grad(lambda other: self.divergence(outputs, other).sum())
        return jax.jvp(gradient, (outputs,), (direction,))[1]

    def entropy(self, outputs: Array) -> Array:
        return jnp.sum(jnp.log(self._moments(outputs)[1] * math.sqrt(math.tau * math.e)), -1)

    def divergence(self, reference: Array, outputs: Array) -> Array:
        (old_mean, old), (mean, new) = self._moments(reference), self._moments(outputs)
        spread = (old**2 + (mean - old_mean) ** 2) / new**2
        return jnp.sum(jnp.log(new / old) + (spread - 1) / 2, -1)

    def _moments(self, outputs: Any) -> tuple[Any, Any]:
        tanh, size = namespace(outputs).tanh, len(self.low)
        mean = self.furthest_mean * tanh(outputs[..., :size] / self.furthest_mean)
        return mean, self.least_deviation + (1 + tanh(outputs[..., size:] / 2)) / 2
