"""Terms for a regression over many features: a bent line in each, and their products."""

from dataclasses import dataclass

import numpy as np

from .frame import Frame, Points, pairs
from .trend import trust

# Each line bends at these quantiles of its feature's values, the two extreme ones left out. A
# feature that is mostly at a bound, as a queue is at 0, then bends right next to it.
_KNOTS = (0.25, 0.5, 0.75)
# Products are taken among the 20 directions in which the points spread most.
_MOST_PRODUCTS = 210


@dataclass(frozen=True, eq=False)
class Terms:
    """From features to terms, of which the first is the constant."""

    frame: Frame
    knots: np.ndarray  # standardised, a column for each feature

    @classmethod
    def of(cls, features: Points) -> "Terms":
        frame = Frame.of(features, features)
        return cls(frame, np.column_stack([_knots(part) for part in frame.standard(features).T]))

    @staticmethod
    def count(features: int) -> int:
        """The most terms that so many features can have."""
        return 1 + features * (1 + len(_KNOTS)) + len(pairs(features, _MOST_PRODUCTS)[0])

    def __call__(self, features: Points, *, fading: bool = False) -> Points:
        """If products are `fading`, a sum of the terms is linear far from typical points."""
        standard = self.frame.standard(features)
        # A term to a row, in single precision, is several times quicker to build.
        standard, points = (
            part.T.astype(np.float32, order="C")
            for part in (standard, self.frame.rotated(standard))
        )
        if fading:
            points *= trust(points.T.astype(float)) ** 0.25
        bends = [abs(standard - knots[:, None]) for knots in self.knots]
        first, second = pairs(len(points), _MOST_PRODUCTS)
        constant = np.ones((1, len(features)), np.float32)
        return np.vstack([constant, standard, *bends, points[first] * points[second]]).T


def _knots(values: np.ndarray) -> np.ndarray:
    inner = values[(values > values.min()) & (values < values.max())]
    return np.quantile(inner if len(inner) else values, _KNOTS, method="nearest").astype(np.float32)
