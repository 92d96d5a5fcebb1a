"""From a model's numbers to a network's inputs, which have the batch on their last axis."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import namespace
from .network import Network

# A feature is read on a logarithmic scale if its large values are this many times its small ones.
# The ratio is 6 for a normal variable, and 10 for an exponential one.
_WIDE = 40
# A whole number with at most so many values may be a category.
_MOST_LEVELS, _MOST_INDICATORS = 32, 128
# It is one if an effect's means by value have second differences whose mean square is this
# many times the variance of noise, and of the means. With no order, the latter would be 6.
_SIGNIFICANT, _JAGGED = 8.0, 1.5
# A feature rests at 0 if it is there this often.
_RESTING = 0.01
# A deviation is never taken to be below this share of the size, where float32 has only noise.
_RESOLUTION, _TINY = 1e-5, 1e-18


class Encoding(NamedTuple):
    """Standardised features, indicators of some of their values, and a constant."""

    centre: Any
    scale: Any
    units: Any  # a feature is asinh(x / unit) where this is positive. None if it never is.
    marked: Any  # the feature that each indicator looks at
    levels: Any  # and the value that it looks for
    height: Any  # of an indicator. It is usually 0, so it needs 2 to weigh as a feature does.

    @classmethod
    def of(cls, sample: np.ndarray, effects: np.ndarray) -> Self:
        """For features like these rows. `effects` are what followed the last of them."""
        units = np.array([_unit(column) for column in sample.T], np.float32)
        pairs = np.reshape(_indicators(sample, effects), (-1, 2))
        marks = pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.float32)
        encoding = cls(0.0, 1.0, units if units.any() else None, *marks, np.float32(2))
        centre, scale, *_ = cls.standardising(encoding.warped(sample.T).T)
        return encoding._replace(centre=centre, scale=scale)

    @classmethod
    def standardising(cls, sample: np.ndarray) -> Self:
        """One that does no more to features like these rows."""
        scale = np.where(np.ptp(sample, 0) > 0, sample.std(0), abs(sample[0]) + 1)
        moments = sample.mean(0).astype(np.float32), scale.astype(np.float32)
        return cls(*moments, None, np.zeros(0, np.int32), np.zeros(0, np.float32), np.float32(2))

    @property
    def size(self) -> int:
        return len(self.centre) + len(self.marked) + 1

    def __call__(self, features: Any) -> Any:
        """Inputs, from features that have the batch on their last axis too."""
        xp = namespace(features, self.centre)
        marks = self.height * (features[self.marked] == self.levels[:, None])
        parts = self.standard(features), marks, xp.ones((1, features.shape[1]))
        return xp.concatenate(parts, dtype=np.float32)

    def standard(self, features: Any) -> Any:
        return (self.warped(features) - self.centre[:, None]) / self.scale[:, None]

    def warped(self, features: Any) -> Any:
        if self.units is None:
            return features
        xp, units = namespace(features, self.units), self.units[:, None]
        return xp.where(units > 0, xp.arcsinh(features / xp.where(units > 0, units, 1)), features)

    def following(self, features: Any, weights: Any, pace: Any) -> Self:
        """Moved this share of the way to the moments of weighted features. A constant stays put."""
        xp, warped, weights = namespace(features), self.warped(features), weights / weights.sum()
        mean = warped @ weights
        spread = xp.sqrt((warped - mean[:, None]) ** 2 @ weights)
        varies = spread > _RESOLUTION * abs(mean) + _TINY
        scale = self.scale + pace * varies * (spread - self.scale)
        return self._replace(centre=self.centre + pace * (mean - self.centre), scale=scale)


class Actor(NamedTuple):
    """From inputs to a head's outputs."""

    encoding: Encoding
    network: Network
    # Inputs saturate at this, in standard units. Without twins, a network learns
    # too little out there to be trusted: it might leave a long queue unserved for ever.
    furthest: Any = None

    def __call__(self, inputs: Any) -> Any:
        return self.network(self.read(inputs))

    def read(self, inputs: Any) -> Any:
        encoded = self.encoding(inputs)
        if self.furthest is None:
            return encoded
        return self.furthest * namespace(encoded).tanh(encoded / self.furthest)


def _unit(values: np.ndarray) -> float:
    """The size below which a feature is read linearly, or 0 if it is throughout."""
    sizes = abs(values[values != 0])
    least, small, large = np.quantile(sizes, [0.05, 0.25, 0.95]) if len(sizes) else (0, 1, 1)
    return max(least, _TINY) if large > _WIDE * small else 0.0


def _indicators(sample: np.ndarray, effects: np.ndarray) -> list[tuple[int, float]]:
    """Every value of a category, and zero in any other feature that rests there."""
    effects = (effects - effects.mean(0)) / (effects.std(0) + _TINY)
    categories, resting = [], []
    for feature, column in enumerate(sample[-len(effects) :].T):
        values, places = np.unique(column, return_inverse=True)
        if len(values) <= 2:
            continue
        if len(values) <= _MOST_LEVELS and not (values % 1).any() and _jagged(places, effects):
            categories += [(feature, value) for value in values.tolist()]
        elif np.mean(column == 0) > _RESTING:
            resting.append((feature, 0.0))
    return (categories + resting)[:_MOST_INDICATORS]


def _jagged(places: np.ndarray, effects: np.ndarray) -> bool:
    """Whether some standardised effect jumps about from one value of a feature to the next."""
    members = places == np.arange(places.max() + 1)[:, None]
    counts = members.sum(1, keepdims=True)
    means = members @ effects / counts
    noise = (members @ effects**2 / counts - means**2).clip(min=1) / counts
    bends, noise = np.diff(means, 2, 0) ** 2, noise[:-2] + 4 * noise[1:-1] + noise[2:]
    significant = np.mean(bends / noise, 0) > _SIGNIFICANT
    return bool(np.any(significant & (np.mean(bends - noise, 0) > _JAGGED * means.var(0))))
