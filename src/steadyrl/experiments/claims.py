"""A paper's claims as ranges for a statistic, and verdicts computed from the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .curves import Data

# Enough that an interval's ends move by a few per cent of its width from one seed to another.
_RESAMPLES = 1000
# "About k times" is read as within this factor of k.
_ABOUT = 1.5


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def about(cls, low: float, high: float | None = None) -> "Range":
        return cls(low / _ABOUT, (high or low) * _ABOUT)

    def __str__(self) -> str:
        if math.isinf(self.high):
            return f"above {self.low:.3g}"
        if math.isinf(self.low):
            return f"below {self.high:.3g}"
        return f"{self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class Finding:
    """A claim beside its measurement. A statistic that the data leave undefined is NaN."""

    claim: str
    measure: str
    expected: Range
    value: float
    interval: Range  # 95%

    @property
    def verdict(self) -> str:
        """Whether the interval lies inside the expected range, outside it, or across its edge."""
        (low, high), (least, most) = self.interval, self.expected
        bounded_below, bounded_above = math.isfinite(least), math.isfinite(most)
        if (low > least or not bounded_below) and (high < most or not bounded_above):
            return "reproduced"
        if (high <= least and bounded_below) or (low >= most and bounded_above):
            return "not reproduced"
        return "inconclusive"


@dataclass(frozen=True)
class Claim:
    """What a paper says, what is measured to test it, and the range in which it holds."""

    text: str
    measure: str
    statistic: Callable[[Data], float]
    expected: Range

    def judge(self, data: Data) -> Finding:
        """Measure it, with a percentile interval from resampling whole runs."""
        rng = np.random.default_rng(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(self.statistic(data))
            draws = [self.statistic(_resampled(data, rng)) for _ in range(_RESAMPLES)]
        # Order statistics, since a mean of neighbours would turn infinite draws into NaN.
        low, high = np.quantile(draws, [0.025, 0.975], method="nearest").tolist()
        return Finding(self.text, self.measure, self.expected, value, Range(low, high))


def _resampled(data: Data, rng: np.random.Generator) -> Data:
    """Series with as many runs share one draw, which keeps matched seeds paired."""
    sizes = sorted({curves.runs for curves in data.values()})
    draws = {size: rng.integers(size, size=size) for size in sizes}
    return {name: curves.take(draws[curves.runs]) for name, curves in data.items()}
