"""From samples of a return to a 95% interval, or to the reason why none can be trusted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

# Noise alone moves a Brownian bridge over this many standard errors once in a thousand runs.
NOISE_RANGE = 2.3
# Standard errors are added in proportion to the mean's skewness. With this factor, an event that
# was seen once gets the upper end of Poisson's exact interval.
_SKEW_ERRORS = 2.7
# A tail's index is estimated from the largest eighth of the samples, within these limits. Below
# the least index, and with a mean this skewed, too much of it lies in samples never drawn.
_TAIL_SAMPLES, _LEAST_INDEX, _SKEWED = (16, 128), 1.8, 0.2
# With 95% confidence, n steps hold any event that is more likely than this over n.
_RULE_OF_THREE = 3

HEAVY_TAILS = "returns have so heavy a tail that their mean rests on events not yet seen"


class Returns(NamedTuple):
    """Independent samples: one for each episode, or for each lane of a long-run average."""

    values: np.ndarray
    steps: int
    errors: np.ndarray = np.zeros(1)  # that all values may share. Their range bounds the bias.
    unsettled: str = ""
    drifting: bool = False
    metrics: Mapping[str, "Returns"] = {}

    def minus(self, other: "Returns") -> "Returns":
        """The differences from returns under the same noise."""
        return Returns(
            self.values - other.values,
            self.steps + other.steps,
            self.errors - other.errors,
            max(self, other, key=lambda one: (one.drifting, one.unsettled)).unsettled,
            self.drifting or other.drifting,
            {name: own.minus(other.metrics[name]) for name, own in self.metrics.items()},
        )

    @property
    def standard_error(self) -> float:
        count = len(self.values)
        return float(self.values.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan

    @property
    def bias(self) -> float:
        """A bound on the shared error, where that stands out from the noise."""
        spread = float(np.ptp(self.errors))
        return spread if spread > NOISE_RANGE * self.standard_error else 0.0


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval.

    Attributes:
        episodes: the independent samples behind it; 0 for an exact calculation.
        form: "deterministic", "most likely action" or "sampled actions".
        unsettled: why the simulation has not settled, in words; empty if it has.
        drifting: whether that leaves no interval. Both ends are then NaN.
        metrics: an estimate for each of the model's metrics, weighted over time as rewards are.
        returns: the samples: each episode's return, or under `Average` each run's mean.
    """

    mean: float
    low: float
    high: float
    episodes: int = 0
    steps: int = 0
    form: str = "deterministic"
    drifting: bool = False
    unsettled: str = ""
    metrics: Mapping[str, "Estimate"] = field(default_factory=dict, hash=False)
    returns: np.ndarray = field(
        default_factory=lambda: np.empty(0), compare=False, repr=False, metadata={"listed": False}
    )

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, value, value)

    @classmethod
    def of(cls, returns: Returns, form: str = "deterministic") -> "Estimate":
        """Student's interval, widened for skewness and for any error that the samples share."""
        values, steps, _, unsettled, drifting, metrics = returns
        errors = float(stdtrit(len(values) - 1, 0.975)) + _SKEW_ERRORS * _skewness(values)
        margin = math.nan if drifting else errors * returns.standard_error + returns.bias
        mean = float(values.mean())
        low, high = mean - margin, mean + margin
        metrics = {name: cls.of(own) for name, own in metrics.items()}
        return cls(mean, low, high, len(values), steps, form, drifting, unsettled, metrics, values)

    @property
    def settled(self) -> bool:
        return not self.unsettled

    def __str__(self) -> str:
        interval = f"95%: {self.low:.6g} to {self.high:.6g}"
        if self.drifting:
            interval = "no interval"
        elif not self.episodes:
            interval = "exact"
        elif self.low == self.high and self.steps:
            interval = f"no variation seen, but {rarest(self.steps)}"
        form = "" if self.form == "deterministic" else f", {self.form}"
        doubt = self.unsettled and f"; not settled: {self.unsettled}"
        return f"{self.mean:.6g} ({interval}{form}{doubt})"


def with_metrics(columns: Sequence[Returns], names: Sequence[str]) -> Returns:
    """One `Returns`, from those of the reward and then of each metric."""
    return columns[0]._replace(metrics=dict(zip(names, columns[1:], strict=True)))


def rarest(draws: float) -> str:
    """How rare an event so many draws could have missed, in words."""
    steps = float(f"{max(draws / _RULE_OF_THREE, 1):.2g}")
    return f"an event rarer than 1 in {steps:,.0f} steps could be missed"


def heavy_tailed(samples: np.ndarray) -> bool:
    """Whether a few samples dominate, and Hill's estimator says that larger ones are to come."""
    if _skewness(samples) < _SKEWED:
        return False
    sizes = np.sort(np.abs(samples - np.median(samples)), axis=None)[::-1]
    count = min(np.count_nonzero(sizes) // 8, _TAIL_SAMPLES[1])
    spacings = np.arange(1, count + 1) * -np.diff(np.log(sizes[: count + 1] + 1e-300))
    # Their median, unlike their mean, ignores the gap between rare events and everyday noise.
    return bool(count >= _TAIL_SAMPLES[0] and np.median(spacings) > math.log(2) / _LEAST_INDEX)


def _skewness(samples: np.ndarray) -> float:
    """The size of their mean's: about 1 if one sample dominates, and 1/√k if k do."""
    centred = samples.ravel() - samples.mean()
    centred = centred / (np.abs(centred).max() or 1)
    squares = centred * centred
    return float(abs(squares @ centred) / (squares.sum() or 1) ** 1.5)
