"""How the published planners, whose effort is fixed in advance, keep to a budget."""

import math

from ...errors import SteadyError
from ..job import Job

# Planning takes this share of a budget. The rest is left for measuring the policy.
_PLANNING_SHARE = 0.5


def spare_seconds(job: Job) -> float:
    """The time that is left for planning."""
    return job.seconds_left - (1 - _PLANNING_SHARE) * (job.budget.seconds or 0)


def spare_calls(job: Job) -> float:
    """The simulator calls that are left for planning."""
    return job.calls_left - (1 - _PLANNING_SHARE) * (job.budget.calls or 0)


def affordable(job: Job, wanted: int, batches: int, least: int) -> int:
    """The size of each of `batches` equal batches of calls: `wanted`, or what the budget allows."""
    size = min(wanted, spare_calls(job) / batches)
    if size < min(least, wanted):
        needed = math.ceil((job.simulator.calls + least * batches) / _PLANNING_SHARE)
        raise SteadyError(
            f"A budget of {job.budget.calls:,} calls is too small for this method on "
            f"{job.simulator.spec.name}. Allow at least {needed:,}."
        )
    return int(size)
