"""How the runs stood, at steps that are spaced evenly on a logarithmic scale."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# Ten points to a decade, of which every tenth is a power of ten: 1, 2, 3, ..., 10, 13, 16, 20, ...
_POINTS_PER_DECADE = 10
GAIN_PERCENTILES = (10, 50, 90)


class Snapshot(NamedTuple):
    """All runs after the same number of steps. What does not apply to the method is None.

    `values` are those of the sampling policy. They are exact where the model is small and finite.
    Otherwise they are the mean earned since the last snapshot, or NaN if no episode has ended yet.
    """

    steps: int
    values: Float[np.ndarray, " runs"]  # NaN for a run that has diverged
    diverged: Bool[np.ndarray, " runs"]
    gains: Float[np.ndarray, "runs 3"] | None = None  # their 10th, 50th and 90th percentiles
    critic_gains: Float[np.ndarray, "runs 3"] | None = None
    iterations: Int[np.ndarray, " runs"] | None = None  # CONJPOMDP's completed line searches
    steps_used: Int[np.ndarray, " runs"] | None = None  # by CONJPOMDP, until it stopped

    @classmethod
    def joined(cls, groups: "tuple[Snapshot, ...]") -> "Snapshot":
        """The snapshots of several groups of runs, as one."""
        steps, *parts = zip(*groups, strict=True)
        arrays: Any = (None if part[0] is None else np.concatenate(part) for part in parts)
        return cls(steps[0], *arrays)

    @property
    def mean(self) -> float:
        """The mean over the runs that have a value."""
        known = self.values[np.isfinite(self.values)]
        return float(known.mean()) if len(known) else math.nan


def marks(blocks: int, block_steps: int) -> list[int]:
    """The blocks after which snapshots are taken. The last is the end."""
    points = math.ceil(_POINTS_PER_DECADE * math.log10(blocks * block_steps))
    steps = (float(f"{10 ** (point / _POINTS_PER_DECADE):.2g}") for point in range(points))
    return sorted({min(max(round(step / block_steps), 1), blocks) for step in steps} | {blocks})
