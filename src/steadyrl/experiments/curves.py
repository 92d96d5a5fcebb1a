"""What an experiment measures: named series, each a curve for every run."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtrit


class Curves(NamedTuple):
    """One curve for each run. Run i of every series has the same seed."""

    x: Float[np.ndarray, "runs points"]
    y: Float[np.ndarray, "runs points"]

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike) -> "Curves":
        """From one run or several. They may share their `x`."""
        values = np.atleast_2d(np.asarray(y, float))
        return cls(np.broadcast_to(np.asarray(x, float), values.shape), values)

    @property
    def runs(self) -> int:
        return len(self.y)

    @property
    def mean(self) -> Float[np.ndarray, " points"]:
        return self.y.mean(0)

    def take(self, runs: np.ndarray) -> "Curves":
        return Curves(self.x[runs], self.y[runs])


Data = Mapping[str, Curves]


def margin(values: Float[np.ndarray, "runs points"]) -> Float[np.ndarray, " points"]:
    """Half the width of Student's 95% interval for the mean; zero for a single run."""
    runs = len(values)
    if runs < 2:
        return np.zeros(values.shape[1])
    return stdtrit(runs - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(runs)


def join(parts: Iterable[Data]) -> dict[str, Curves]:
    """Put together the runs of each series, in the order given."""
    series: dict[str, list[Curves]] = {}
    for part in parts:
        for name, curves in part.items():
            series.setdefault(name, []).append(curves)
    return {
        name: Curves(*map(np.concatenate, zip(*curves, strict=True)))
        for name, curves in series.items()
    }
