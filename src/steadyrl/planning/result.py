"""What `plan` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..jobs.result import Result
from ..simulation.rollout import Trajectory
from .greedy_policy import GreedyPolicy
from .job import Extrapolation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False)
class PlanResult(Result):
    """A planned policy. `history` holds one `Round` for each round."""

    greedy: GreedyPolicy = field(repr=False)  # `policy` itself, unless the model was recast
    visits: Trajectory = field(repr=False)  # some of that one's steps
    stopped: str  # why planning ended
    extrapolation: Extrapolation | None  # along the policy's own trajectories
    bound: float | None = None  # Theorem 1's bound on the loss, where its assumptions hold

    def plot(self) -> "Figure":
        """The value by round, the extrapolation, and a slice of the policy."""
        from .plot import plot_plan

        return plot_plan(self)
