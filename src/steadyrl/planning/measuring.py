"""Measuring a planned policy, with what is left of the budget."""

import math
from dataclasses import replace

import numpy as np

from ..errors import SteadyError
from ..jobs.job import Job
from ..jobs.start import Outcome, outcome
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.returns import episode_length, sample_returns
from ..simulation.rollout import Trajectory, sample_steps
from .greedy_policy import GreedyPolicy
from .job import Extrapolation, Plan

# The figure and the extrapolation rest on this many steps, or on this share of what is left.
_VISITS, _VISITING_SHARE = 4096, 0.1
# Under a time budget, a pilot of this many steps tells how many more there is time for.
_PILOT_STEPS = 2000
# A step may take a second call, for the reward of stopping, and the last episodes may run long.
CALLS_PER_STEP = 2.5
# The share of a budget that is kept for measuring the policy.
_RESERVE = 0.1
# The smallest budget for planning, and the length that an episode is assumed not to pass.
LEAST_CALLS, _USUAL_EPISODE = 2000, 500


def require_room(job: Job) -> None:
    if job.calls_left < (least := int(LEAST_CALLS + 2 * _least_to_measure(job))):
        raise SteadyError(
            f"The budget is too small to plan and measure a policy: allow {least:,} calls."
        )


def spare_calls(job: Job) -> float:
    """Those that planning may still make."""
    return job.calls_left - max(_RESERVE * (job.budget.calls or 0), _least_to_measure(job))


def spare_seconds(job: Job) -> float:
    return job.seconds_left - _RESERVE * (job.budget.seconds or 0)


def _least_to_measure(job: Job) -> float:
    objective = job.simulator.spec.objective
    length = episode_length(objective, 0)
    if objective.limit and not objective.staged:
        length = min(length, _USUAL_EPISODE)
    return 2 * CALLS_PER_STEP * length


def measure(
    job: Job, found: Plan, steps: int | None, at_most: dict[str, float]
) -> tuple[Outcome, Trajectory]:
    """What to hand over, by noise that planning never saw; and some of the steps that it takes."""
    simulator, policies = job.simulator, [found.policy, *filter(None, [job.start])]
    steps, value = steps or default_steps(simulator, *policies), found.value
    known = (
        value is not None and len(value.metrics) == len(simulator.metric_names) and not job.start
    )
    affordable = job.calls_left / CALLS_PER_STEP
    if job.budget.seconds is not None and not known:
        pilot = int(min(_PILOT_STEPS, affordable / 8))
        # The first try of a compiled policy may be mostly compilation.
        rate = max(
            _rate(job, found.policy, pilot) for _ in range(1 + bool(found.policy.for_rollouts()))
        )
        affordable = min(job.calls_left / CALLS_PER_STEP, max(rate * job.seconds_left, pilot))
    count = int(min(_VISITS, _VISITING_SHARE * min(affordable, 4 * steps)))
    if value and known:
        handed = Outcome(found.policy, value)
    else:
        steps = int(min(steps, affordable := (affordable - count) / len(policies)))
        patience = math.floor(np.clip(affordable / max(steps, 1), 1, 16))
        own, *rival = sample_returns(simulator, policies, job.seeds(), steps, patience=patience)
        fresh = Estimate.of(own)
        handed = Outcome(
            found.policy, replace(value, metrics=value.metrics or fresh.metrics) if value else fresh
        )
        if job.start:
            meets = all(rival[0].metrics[name].values.mean() <= at_most[name] for name in at_most)
            handed = outcome(handed, own, job.start, rival[0], may_keep=meets)
    return handed, sample_steps(simulator, handed.policy, job.seeds(7), count)


def _rate(job: Job, policy: GreedyPolicy, steps: int) -> float:
    before = job.seconds
    [tried] = sample_returns(job.simulator, [policy], job.seeds(0), steps, patience=1)
    return tried.steps / (job.seconds - before)


def extrapolation(policy: GreedyPolicy, visits: Trajectory) -> Extrapolation | None:
    """How far a policy extrapolates on its way."""
    view, stages = policy.observer.view(visits.observations), visits.age
    stages = stages * policy.observer.spec.objective.staged
    norms = [
        policy.norms(view.take(stages == stage), stage) for stage in np.unique(stages).tolist()
    ]
    known = [part for part in norms if part is not None]
    return Extrapolation.of(np.concatenate(known)) if known else None
