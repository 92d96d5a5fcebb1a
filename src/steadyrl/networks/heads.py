"""From a network's outputs to actions of any space, in NumPy or in JAX.

A *law* is a distribution for each state, a *choice* is what is drawn from it, and an *action* is
what the model is given. Outputs, laws and choices have the batch on their last axis.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import jax.scipy.special
import numpy as np
import scipy.special

from ..arrays import cut, namespace
from ..spaces import LARGEST_WHOLE, Choice, Interval, Space

# The logit of a forbidden action. It is finite, so that 0 × logit is 0.
FORBIDDEN = -1e30
# Up to this many options, a matrix product sums probabilities sooner than a running sum does.
_FEW_OPTIONS = 32
_BARRIER, _BARRIER_POWER = 0.04, 0.6


@dataclass(frozen=True)
class HeadSettings:
    """How outputs are read. A policy is saved with them."""

    most_listed: int = 32  # whole numbers with more values are drawn as real ones, and rounded
    mean_scale: float = 0.3  # how far a unit of output moves a mean, where the ends are ±1
    deviation: float = 0.4  # of a normal law, at an exploration scale of 1
    least_deviation: float = 0.3  # of one that is rounded, as a share of the step between numbers
    stretch: float = 2.0  # where an end is infinite, a choice x stands for sinh(stretch × x)
    least_peaked: int = 4  # from so many options on, a softmax has a peak
    peak_power: float = 3.0
    own_logit: float = 0.5  # the weight of an option's own output, beside a peak


@dataclass(frozen=True)
class Categorical:
    """A softmax for each number of an action.

    With several options the network also places a peak shaped like Student's t, so that neighbours
    share what is learned. Where options have no order, it learns to keep that flat.
    """

    space: Any
    settings: HeadSettings

    @cached_property
    def values(self) -> np.ndarray:
        """Those of the options, in the shape (numbers, options, 1)."""
        space = self.space
        if isinstance(space, Choice):
            return np.zeros((space.size, 1, 1), np.float32) + _places(space.options)
        options = int(np.subtract(space.high, space.low).max()) + 1
        return np.array(space.low, np.float32)[:, None, None] + _places(options)

    @property
    def outputs(self) -> int:
        size, options, _ = self.values.shape
        return size * (options + 2 * (options >= self.settings.least_peaked))

    def law(self, outputs: Any, allowed: Any, scale: Any) -> Any:
        """The logarithms of the probabilities."""
        xp, settings, (size, options, _) = namespace(outputs), self.settings, self.values.shape
        logits = outputs.reshape(size, self.outputs // size, -1)
        if options >= settings.least_peaked:
            own, centre, sharpness = cut(logits, [options, 1, 1], 1)
            offsets = 2 * _places(options) / (options - 1) - 1 - settings.mean_scale * centre
            precision = xp.exp(2 * sharpness.clip(max=math.log(options) + 1))
            logits = settings.own_logit * own - settings.peak_power * xp.log(
                1 + precision * offsets**2
            )
        logits = xp.where(self.mask(allowed), logits, FORBIDDEN)
        highest = logits.max(1, keepdims=True)
        logits -= highest if xp is np else jax.lax.stop_gradient(highest)
        return logits - xp.log(xp.exp(logits).sum(1, keepdims=True))

    def mask(self, allowed: Any) -> Any:
        if isinstance(self.space, Choice):
            return allowed.T.reshape(*self.values.shape[:2], -1) != 0
        low, high = (end[:, None] for end in _ends(self.space, allowed))
        return (low <= self.values) & (self.values <= high)

    def noise(self, uniforms: Any) -> Any:
        return uniforms - 0.5

    def sample(self, law: Any, noise: Any) -> Any:
        """Invert the distribution function. Rounding cannot reach a forbidden option."""
        options, probabilities = law.shape[1], namespace(law).exp(law)
        if options <= _FEW_OPTIONS:
            below = _earlier(options) @ probabilities
        else:
            below = probabilities.cumsum(1) - probabilities
        reached = (law > FORBIDDEN / 2) & (below <= noise[:, None] + 0.5)
        return (_places(options) * reached).max(1)

    def mode(self, law: Any) -> Any:
        """The first of the likeliest options."""
        last = law.shape[1] - 1
        return last - (_places(last + 1)[::-1] * (law == law.max(1, keepdims=True))).max(1)

    def log_probability(self, law: Any, choice: Any) -> Any:
        return namespace(law).where(choice[:, None] == _places(law.shape[1]), law, 0).sum((0, 1))

    def bonus(self, law: Any, temperature: Any) -> Any:
        """A barrier: the mean logarithm of the allowed options' probabilities.

        It keeps an option's probability in inverse proportion to its loss. Under an entropy bonus
        that falls exponentially, and an option that looked bad early is never tried again.
        """
        allowed = law > FORBIDDEN / 2
        return temperature * (namespace(law).where(allowed, law, 0).sum(1) / allowed.sum(1)).sum(0)

    def action(self, choice: Any, allowed: Any) -> Any:
        return choice + self.values[:, 0]

    def choice(self, action: Any, allowed: Any) -> Any:
        return action - self.values[:, 0]

    def code(self, choice: Any) -> Any:
        taken = choice[:, None] == _places(self.values.shape[1])
        return 1.0 * taken.reshape(-1, choice.shape[-1])


class NormalLaw(NamedTuple):
    mean: Any
    deviation: Any


@dataclass(frozen=True)
class Normal:
    """Choices in units where the allowed ends are ±1. Exploration sets their deviation."""

    space: Interval
    settings: HeadSettings

    @property
    def outputs(self) -> int:
        return self.space.size

    def law(self, outputs: Any, allowed: Any, scale: Any) -> NormalLaw:
        xp, settings = namespace(outputs, allowed), self.settings
        deviation = settings.deviation * scale
        if self.space.whole:
            low, high = _ends(self.space, allowed)
            step = xp.where(self._bounded, 2 / (high - low + 1), 1 / settings.stretch)
            deviation = xp.maximum(deviation, settings.least_deviation * step)
        return NormalLaw(settings.mean_scale * outputs, deviation)

    def noise(self, uniforms: Any) -> Any:
        return (scipy.special if namespace(uniforms) is np else jax.scipy.special).ndtri(uniforms)

    def sample(self, law: NormalLaw, noise: Any) -> Any:
        return law.mean + law.deviation * noise

    def mode(self, law: NormalLaw) -> Any:
        return law.mean

    def log_probability(self, law: NormalLaw, choice: Any) -> Any:
        """Up to a constant."""
        squares = ((choice - law.mean) / law.deviation) ** 2
        return -(squares / 2 + namespace(squares).log(law.deviation)).sum(0)

    def bonus(self, law: NormalLaw, temperature: Any) -> Any:
        """Pulls on the mean where no choice would tell it to come back.

        A strong one acts past an end, and a weak one wherever the model itself clips the action.
        """
        scale = jax.lax.stop_gradient(law.deviation) / self.settings.deviation
        weak = temperature * scale**2 * law.mean**2
        return -((law.mean - self.code(law.mean)) ** 2 + weak).sum(0)

    def action(self, choice: Any, allowed: Any) -> Any:
        xp, (low, high) = namespace(choice, allowed), _ends(self.space, allowed)
        first, last = self._span(low, high)
        action = first + (last - first) * (choice + 1) / 2
        if not self._bounded.all():
            far = xp.clip(0.0, low, high) + xp.sinh(self.settings.stretch * self.code(choice))
            action = xp.where(self._bounded, action, far)
        return xp.clip(xp.round(action) if self.space.whole else action, low, high)

    def choice(self, action: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        low, high = _ends(self.space, allowed)
        first, last = self._span(low, high)
        near = (2 * action - first - last) / np.where(last > first, last - first, np.inf)
        far = np.arcsinh(action - np.clip(0.0, low, high)) / self.settings.stretch
        return np.where(self._bounded, near, far)

    def code(self, choice: Any) -> Any:
        furthest = math.asinh(LARGEST_WHOLE / 2) / self.settings.stretch
        reach = np.where(self._bounded, 1, furthest).astype(np.float32)
        return choice.clip(-reach, reach)

    def _span(self, low: Any, high: Any) -> list[Any]:
        """The actions for choices of ±1. Rounding then gives the ends their full share."""
        margin, where = self.space.whole / 2, namespace(low).where
        return [where(self._bounded, end, 0) for end in (low - margin, high + margin)]

    @cached_property
    def _bounded(self) -> np.ndarray:
        return np.isfinite(np.subtract(self.space.high, self.space.low))[:, None]


@dataclass(frozen=True)
class Head:
    """Independent laws for the parts of an action."""

    space: Space
    settings: HeadSettings = HeadSettings()

    @cached_property
    def parts(self) -> list[Any]:
        def listed(leaf: Any) -> bool:
            most = self.settings.most_listed
            return isinstance(leaf, Choice) or (
                leaf.whole and np.subtract(leaf.high, leaf.low).max() < most
            )

        leaves: list[Any] = self.space.leaves()
        return [(Categorical if listed(leaf) else Normal)(leaf, self.settings) for leaf in leaves]

    @property
    def size(self) -> int:
        return self.space.size

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts)

    @cached_property
    def code_size(self) -> int:
        return len(self.code(np.zeros((self.space.size, 1))))

    def law(self, outputs: Any, allowed: Any, deviations: Any) -> list[Any]:
        """`deviations` is a column: for each number, the exploration scale of a normal law."""
        pieces = cut(outputs, [part.outputs for part in self.parts])
        return self._each("law", pieces, self._rows(allowed), self._numbers(deviations))

    def probabilities(self, law: list[Any]) -> Any:
        """Of a single choice's options."""
        return namespace(law[0]).exp(law[0][0])

    def noise(self, uniforms: Any) -> Any:
        """What `sample` needs. Its negative is as likely."""
        return self._joined("noise", self._numbers(uniforms))

    def sample(self, law: list[Any], noise: Any) -> Any:
        return self._joined("sample", law, self._numbers(noise))

    def mode(self, law: list[Any]) -> Any:
        return self._joined("mode", law)

    def log_probability(self, law: list[Any], choice: Any) -> Any:
        return sum(self._each("log_probability", law, self._numbers(choice)))

    def bonus(self, law: list[Any], temperature: Any) -> Any:
        """What keeps a policy exploring. Of many numbers, each has a small share in the noise."""
        return sum(self._each("bonus", law, [temperature / self.space.size**0.5] * len(law)))

    def action(self, choice: Any, allowed: Any) -> Any:
        """A batch of actions, with the batch first."""
        flat = self._joined("action", self._numbers(choice), self._rows(allowed)).T
        return (flat.astype(int) if self.space.whole else flat).reshape(-1, *self.space.shape)

    def choice(self, actions: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The inverse of `action`."""
        numbers = self._numbers(actions.reshape(len(actions), -1).T)
        return self._joined("choice", numbers, self._rows(allowed))

    def code(self, choice: Any) -> Any:
        """A choice as a vector, for a policy's memory."""
        return self._joined("code", self._numbers(choice))

    def _each(self, method: str, *arguments: list[Any]) -> list[Any]:
        given = zip(self.parts, *arguments, strict=True)
        return [getattr(part, method)(*own) for part, *own in given]

    def _joined(self, method: str, *arguments: list[Any]) -> Any:
        first, *others = self._each(method, *arguments)
        return namespace(first).concatenate([first, *others]) if others else first

    def _numbers(self, choice: Any) -> list[Any]:
        return cut(choice, [part.space.size for part in self.parts])

    def _rows(self, allowed: Any) -> list[Any]:
        return cut(allowed, [part.space.width for part in self.parts], 1)


def barrier(exploration: Any) -> Any:
    """The temperature of the bonus, in deviations of an advantage."""
    return _BARRIER * exploration**_BARRIER_POWER


@cache
def _earlier(options: int) -> np.ndarray:
    return np.tri(options, k=-1, dtype=np.float32)


@cache
def _places(options: int) -> np.ndarray:
    return np.arange(options, dtype=np.float32)[:, None]


def _ends(space: Interval, allowed: Any) -> list[Any]:
    """Those that are allowed, within the policy's own. It may be run on a model with wider ones."""
    return [end.clip(*space.ends(space.unlimited[None])).T for end in space.ends(allowed)]
