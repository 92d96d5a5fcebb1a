"""The published learners' distributions over actions. They have the methods of a `Head`."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jaxtyping import Array

from ...arrays import namespace
from ...errors import SteadyError
from ...networks.heads import FORBIDDEN
from ...spaces import Reals
from ...spec import ModelSpec


@dataclass(frozen=True)
class Softmax:
    """One logit for each action. Its law is the logits, masked."""

    count: int

    size = 1

    @property
    def outputs(self) -> int:
        return self.count

    @property
    def code_size(self) -> int:
        return self.count

    def law(self, outputs: Any, allowed: Any, deviations: Any = None) -> Any:
        return namespace(outputs, allowed).where(allowed.T, outputs, FORBIDDEN)

    def probabilities(self, law: Any) -> Any:
        weights = namespace(law).exp(law - law.max(0))
        return weights / weights.sum(0)

    def noise(self, uniforms: Any) -> Any:
        return uniforms

    def sample(self, law: Any, noise: Any) -> Any:
        """Invert the distribution function. Even NaN gives an allowed action."""
        probabilities = self.probabilities(law)
        reached = (law != FORBIDDEN) & ~(probabilities.cumsum(0) - probabilities > noise)
        return (np.arange(self.count)[:, None] * reached).max(0, keepdims=True)

    def mode(self, law: Any) -> Any:
        return law.argmax(0)[None]

    def action(self, choice: Any, allowed: Any) -> Any:
        return choice[0]

    def code(self, choice: Any) -> Any:
        return 1.0 * (choice == np.arange(self.count)[:, None])

    def score(self, law: Array, choice: Array) -> Array:
        """The gradient of the log-probability, u − z."""
        return self.code(choice) - self.probabilities(law)

    def fisher(self, law: Array, direction: Array) -> Array:
        """The Fisher matrix times a direction p, z p − z (zᵀp)."""
        probabilities = self.probabilities(law)
        return probabilities * (direction - jnp.sum(probabilities * direction, 0))


@dataclass(frozen=True)
class Gaussian:
    """A mean and a deviation for each number of an action, which together are its law.

    Choices are in units where the bounds are ±1. An action is a choice clipped to them.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    # The mean may pass a bound by enough to make the bound itself all but certain.
    furthest_mean: float = 1.5
    least_deviation: float = 0.01  # at 0, scores are infinite

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def outputs(self) -> int:
        return 2 * self.size

    @property
    def code_size(self) -> int:
        return self.size

    def law(self, outputs: Any, allowed: Any, deviations: Any = None) -> tuple[Any, Any]:
        tanh = namespace(outputs).tanh
        mean = self.furthest_mean * tanh(outputs[: self.size] / self.furthest_mean)
        return mean, self.least_deviation + (1 + tanh(outputs[self.size :] / 2)) / 2

    def noise(self, uniforms: Any) -> Any:
        return (scipy.special if namespace(uniforms) is np else jax.scipy.special).ndtri(uniforms)

    def sample(self, law: tuple[Any, Any], noise: Any) -> Any:
        mean, deviation = law
        return mean + deviation * noise

    def mode(self, law: tuple[Any, Any]) -> Any:
        return law[0]

    def action(self, choice: Any, allowed: Any) -> Any:
        low, high = np.array(self.low), np.array(self.high)
        action = low + (high - low) * (self.code(choice).T + 1) / 2
        return action.clip(low, high).reshape(-1, *self.shape)

    def code(self, choice: Any) -> Any:
        # A diverged run must not pass NaN to the model, which would then get the blame.
        return namespace(choice).nan_to_num(choice).clip(-1, 1)

    def score(self, law: tuple[Array, Array], choice: Array) -> tuple[Array, Array]:
        mean, deviation = law
        noise = (choice - mean) / deviation
        return noise / deviation, (noise**2 - 1) / deviation

    def fisher(self, law: tuple[Array, Array], direction: Any) -> tuple[Array, Array]:
        return direction[0] / law[1] ** 2, 2 * direction[1] / law[1] ** 2


def distribution_over(spec: ModelSpec) -> Softmax | Gaussian:
    space = spec.actions
    if space.count:
        return Softmax(space.count)
    if isinstance(space, Reals) and np.isfinite(space.unlimited).all() and not spec.limited:
        return Gaussian(space.low, space.high, space.shape)
    raise SteadyError(
        f"The published learners take a single choice, or reals between fixed bounds. {spec.name} "
        f"has {space}{', with limits' * spec.limited}. Use the default method."
    )
