"""What `learn` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool

from ..jobs.result import Result
from .history import Snapshot
from .policy import LearnedPolicy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnResult(Result):
    """One policy for each run. `policy` is that of the run whose history ended highest.

    `samples` counts the learning steps of all runs. A run that diverged keeps its last finite
    policy.
    """

    policy: LearnedPolicy = field(repr=False)
    history: Sequence[Snapshot] = field(repr=False)
    policies: Sequence[LearnedPolicy] = field(repr=False)
    exact: bool  # whether the history's values are

    @property
    def diverged(self) -> Bool[np.ndarray, " runs"]:
        """Which runs' parameters stopped being finite."""
        return self.history[-1].diverged

    def plot(self) -> "Figure":
        """The learning curve with its band over runs, and the gains."""
        from .plot import plot_learning

        return plot_learning(self)
