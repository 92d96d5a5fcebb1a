"""What `learn` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool

from ..jobs.result import Result
from ..networks.policy import NetworkPolicy
from .history import Snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnResult(Result):
    """One policy for each run. `policy` is that of the run that ended highest, or the `start`.

    `samples` counts the learning steps of all runs. A run that diverged keeps its last finite
    policy.
    """

    history: Sequence[Snapshot] = field(repr=False)
    policies: Sequence[NetworkPolicy] = field(repr=False)
    exact: bool  # whether the history's values are

    @property
    def diverged(self) -> Bool[np.ndarray, " runs"]:
        """Which runs' parameters stopped being finite."""
        return self.history[-1].diverged

    def facts(self) -> dict[str, str]:
        facts, values, runs = super().facts(), self.history[-1].values, len(self.policies)
        if runs > 1 and np.isfinite(values).any():
            worst, median, best = np.nanquantile(values, [0, 0.5, 1])
            spread = f"worst {worst:.4g}, median {median:.4g}, best {best:.4g}"
            facts["Runs"] = f"{runs}, whose rewards at the end of learning were: {spread}"
        if self.diverged.any():
            facts["Diverged"] = f"{self.diverged.sum()} of {runs} runs"
        return facts

    def plot(self) -> "Figure":
        """The learning curve with its band over runs, and the gains."""
        from .plot import plot_learning

        return plot_learning(self)
