"""How the default planner shares out simulator calls."""

from dataclasses import dataclass

from ...errors import SteadyError
from ...objectives import Episodic
from ...simulation.returns import episode_length
from ..job import Job
from ..measuring import CALLS_PER_STEP

# The share of a budget that is kept for measuring the policy.
RESERVE = 0.1
# The smallest budget for planning, and the length that an episode is assumed not to pass.
_LEAST_CALLS, _USUAL_EPISODE = 2000, 500
# A round may make this many times the calls that it aims for.
_OVERSHOOT = 1.5


@dataclass(frozen=True)
class BudgetAllocation:
    """Each use gets the calls of some nominal seconds, or a share of the budget if that is less."""

    speed: float  # nominal calls a second
    total: float  # the calls that the budget has room for, by count and by the clock

    @classmethod
    def of(cls, job: Job) -> "BudgetAllocation":
        least = int(_LEAST_CALLS + 2 * _least_to_measure(job))
        if job.calls_left < least:
            raise SteadyError(
                f"The budget is too small to plan and measure a policy: allow {least:,} calls."
            )
        total = job.calls_left
        if job.budget.seconds is not None:
            total = min(total, job.budget.seconds * job.simulator.measure_speed())
        return cls(job.simulator.speed, max(total, _LEAST_CALLS))

    @property
    def first_round(self) -> float:
        """Few enough to leave room for several larger rounds."""
        return min(0.6 * self.speed, self.total / 16)

    @property
    def opening(self) -> float:
        """For all steps of policy iteration."""
        return min(20 * self.speed, self.total / 3)

    @property
    def weighing(self) -> float:
        """For the chances between listed states, after which no round follows."""
        return min(2.4 * self.speed, self.total / 2)


def spare_calls(job: Job) -> float:
    """What the next round may aim for."""
    reserve = max(RESERVE * (job.budget.calls or 0), _least_to_measure(job))
    return (job.calls_left - reserve) / _OVERSHOOT


def _least_to_measure(job: Job) -> float:
    length = episode_length(job.simulator, 0)
    if isinstance(job.simulator.spec.objective, Episodic):
        length = min(length, _USUAL_EPISODE)
    return 2 * CALLS_PER_STEP * length
