"""What `plan` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..jobs.result import Result
from ..policy import Policy
from ..simulation.rollout import Trajectory
from .job import Extrapolation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class PlanResult(Result):
    """A planned policy. `history` holds one `Round` for each round."""

    greedy: Policy = field(repr=False)  # `policy` itself, unless the model was recast
    visits: Trajectory = field(repr=False)  # some of that one's steps
    stopped: str  # why planning ended
    extrapolation: Extrapolation | None  # along the policy's own trajectories
    bound: float | None = None  # Theorem 1's bound on the loss, where its assumptions hold
    # For each limit, the reward that one more unit of it would buy.
    prices: Mapping[str, float] = field(default_factory=dict)

    def facts(self) -> dict[str, str]:
        facts = super().facts()
        if self.prices:
            facts["Prices"] = ", ".join(
                f"{name} {price:.3g}" for name, price in self.prices.items()
            )
        if norms := self.extrapolation:
            facts["Extrapolation"] = (
                f"mean {norms.mean:.3g}, 99th percentile {norms.high:.3g}, largest "
                f"{norms.largest:.3g} (1 is none)"
            )
        if norms and norms.outside:
            facts["Outside"] = (
                f"{norms.outside:.2%} of visited states lie outside the anchors' span"
            )
        if self.bound is not None:
            facts["Loss at most"] = f"{self.bound:.6g}, by Theorem 1"
        return facts | {"Stopped": self.stopped}

    def plot(self) -> "Figure":
        """The value by round, the extrapolation, and a slice of the policy."""
        from .plot import plot_plan

        return plot_plan(self)
