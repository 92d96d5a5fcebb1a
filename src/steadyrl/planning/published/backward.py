"""Approximate value iteration from the horizon back to stage 0, for any way of fitting."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from ...approximation.rows import distinct
from ...errors import SteadyError
from ...jobs.job import Job
from ...mdp.transitions import Table, Transitions
from ...objectives import Objective
from ...policy import View
from ..job import Extrapolation, Plan, Round
from .policy import FittedPolicy, LinearFit, largest_allowed
from .sampling import Points, Stages, pooled, spare_seconds, step_from

# Extends the mean backups at some points, each from so many samples, to all pairs.
Fitter = Callable[[Points, np.ndarray, np.ndarray], LinearFit]
# The value of each state in a view, given its action values and the stage.
StateValues = Callable[[Table, View, int], Float[np.ndarray, " n"]]

# A fit has diverged once it is this many times the largest return that the rewards allow. Smaller
# excesses are ordinary approximation error.
_DIVERGED = 2.0


@dataclass
class Monitor:
    """The extremes that planning has met so far."""

    job: Job
    pairs: int = 0  # the most in any stage
    rewards: tuple[float, float] = (math.inf, -math.inf)
    values: tuple[float, float] = (0.0, 0.0)
    norms: list[np.ndarray] = field(default_factory=list)  # at successors
    hurried: bool = False  # whether the time budget cut sampling short

    def note_rewards(self, transitions: Transitions) -> None:
        low, high = self.rewards
        self.rewards = transitions.lowest.min(initial=low), transitions.highest.max(initial=high)

    def note_counts(self, counts: np.ndarray, wanted: int) -> None:
        self.pairs = max(self.pairs, int(np.count_nonzero(counts)))
        self.hurried |= bool(counts.sum() < wanted)

    def note_values(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise SteadyError(
                "The values diverged past the largest floating-point number, so there is no "
                "policy. The default planner, steadyrl.Lavier(), cannot diverge."
            )
        self.values = values.min(initial=self.values[0]), values.max(initial=self.values[1])

    def divergence(self, steps: float = math.inf) -> str | None:
        """In words, how the values have outgrown any return over `steps` steps, if they have."""
        steps = min(steps, effective_horizon(self.job.simulator.spec.objective))
        value, limit = max(map(abs, self.values)), steps * float(max(map(abs, self.rewards)))
        if not value > _DIVERGED * limit:
            return None
        return (
            f"diverged: values reached {value:.3g} in size, where the sampled rewards allow at "
            f"most {limit:.3g}"
        )

    def plan(self, policy: FittedPolicy, stopped: str) -> Plan:
        spread = Extrapolation.of(np.concatenate(self.norms)) if self.norms else None
        only = Round(self.pairs, self.job.simulator.calls, self.job.seconds, extrapolation=spread)
        remark = "; the time budget cut sampling short" if self.hurried else ""
        return Plan(policy, (only,), stopped + remark)


def effective_horizon(objective: Objective) -> float:
    """A bound on the sum of the weights that the objective gives to rewards."""
    steps = objective.limit or math.inf
    return steps if objective.discount == 1 else min(steps, 1 / (1 - objective.discount))


def fit_stages(
    stages: Stages, samples: list[int], fitter: Fitter, state_values: StateValues = largest_allowed
) -> tuple[Plan, Monitor]:
    """Fit each stage t to `samples[t]` fresh backups, split evenly over its pairs."""
    job, simulator, monitor = stages.job, stages.job.simulator, Monitor(stages.job)
    fits: list[LinearFit] = []

    def future(successors: View, stage: int) -> np.ndarray:
        if not fits or not len(successors.allowed):
            return np.zeros(len(successors.allowed))
        values, norms = fits[-1](stages.basis(simulator.observer, successors, stage))
        if norms is not None:
            monitor.norms.append(largest_allowed(norms, successors))
        return state_values(values, successors, stage)

    for stage in reversed(range(stages.count)):
        job.report(f"stage {stage}")
        pairs, rng = stages.pairs(stage), job.rng(1, stage)
        totals, counts = np.zeros((2, len(pairs.actions)))
        # One batch is held at a time, since a guarantee may take billions of samples.
        for batch in step_from(job, pairs, samples[stage], rng, spare_seconds(job) / (stage + 1)):
            tried, transitions, successors = pooled(simulator, [batch], rng)
            counts[tried] += transitions.counts
            with np.errstate(over="ignore", invalid="ignore"):  # `note_values` explains instead
                backups = transitions.backup(future(successors, stage + 1))
                totals[tried] += transitions.counts * backups
            monitor.note_rewards(transitions)
        monitor.note_counts(counts, samples[stage])
        # A pair that the design lists many times is fitted once, with all of its samples.
        places, index = distinct(np.column_stack(pairs))
        counts, totals = np.bincount(index, counts), np.bincount(index, totals)
        tried = np.flatnonzero(counts)[np.argsort(places[counts > 0])]
        monitor.note_values(targets := totals[tried] / counts[tried])
        fits.append(fitter(stages.points(pairs.take(places[tried]), stage), counts[tried], targets))

    policy = FittedPolicy(simulator.observer, stages.basis, tuple(reversed(fits)))
    return monitor.plan(policy, monitor.divergence() or "all stages were fitted"), monitor
