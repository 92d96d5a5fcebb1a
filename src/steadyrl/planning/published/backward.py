"""Approximate value iteration from the horizon back to stage 0, for any way of fitting."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from ...approximation.rows import distinct
from ...errors import SteadyError
from ...policy import View
from ..job import Extrapolation, Job, Plan, Round
from .allowance import spare_seconds
from .design import Points, Stages
from .pairs import Counts, step_from
from .policy import Fit, FittedPolicy, largest_allowed
from .sample import Sample

# A fit has diverged once it is this many times the largest return that the rewards allow. Smaller
# excesses are ordinary approximation error.
_DIVERGED = 2.0


class Fitter(ABC):
    """What sets one of the published planners apart from the others."""

    @abstractmethod
    def fit(self, points: Points, counts: Counts, targets: Float[np.ndarray, " pairs"]) -> Fit:
        """Extend the mean backups of some pairs to all pairs."""

    def worth(
        self, values: Float[np.ndarray, "n actions"], view: View, stage: int
    ) -> Float[np.ndarray, " n"]:
        """The value of each state, given its action values."""
        return largest_allowed(values, view)


@dataclass
class Record:
    """What planning has met so far."""

    job: Job
    pairs: int = 0  # the most in any stage
    lowest_reward: float = math.inf
    highest_reward: float = -math.inf
    lowest_value: float = 0.0
    highest_value: float = 0.0
    norms: list[np.ndarray] = field(default_factory=list)  # at successors
    hurried: bool = False  # whether the time budget cut sampling short

    def note_sample(self, sample: Sample) -> None:
        self.lowest_reward = min(self.lowest_reward, sample.reward_range[0])
        self.highest_reward = max(self.highest_reward, sample.reward_range[1])

    def note_counts(self, counts: Counts, wanted: int) -> None:
        self.pairs = max(self.pairs, int(np.count_nonzero(counts)))
        self.hurried |= bool(counts.sum() < wanted)

    def note_values(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise SteadyError(
                "The values diverged past the largest floating-point number, so there is no "
                "policy. The default planner, steadyrl.Lavier(), cannot diverge."
            )
        self.lowest_value = min(self.lowest_value, values.min())
        self.highest_value = max(self.highest_value, values.max())

    @property
    def largest_reward(self) -> float:
        return max(-self.lowest_reward, self.highest_reward)

    def divergence(self, steps: float) -> str | None:
        """In words, how the values have outgrown any return over `steps` steps, if they have."""
        value, limit = max(-self.lowest_value, self.highest_value), steps * self.largest_reward
        if value <= _DIVERGED * limit:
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


def effective_steps(job: Job, most: float = math.inf) -> float:
    """The sum of the weights that the objective gives to at most `most` rewards."""
    objective = job.simulator.spec.objective
    steps = min(objective.limit or math.inf, most)
    return steps if objective.discount == 1 else min(steps, 1 / (1 - objective.discount))


def backward_pass(stages: Stages, fitter: Fitter, samples: list[int]) -> tuple[Plan, Record]:
    """Fit each stage t to `samples[t]` fresh backups, split evenly over its pairs."""
    job, record = stages.job, Record(stages.job)
    fits: list[Fit] = []

    def future(successors: View, stage: int) -> np.ndarray:
        if not fits or not len(successors.allowed):
            return np.zeros(len(successors.allowed))
        values, norms = fits[-1].predict(stages.basis.vectors(job.simulator, successors, stage))
        if norms is not None:
            record.norms.append(largest_allowed(norms, successors))
        return fitter.worth(values, successors, stage)

    for stage in reversed(range(stages.count)):
        job.report(f"stage {stage}")
        pairs, rng = stages.pairs(stage), job.rng(1, stage)
        totals, counts = np.zeros(len(pairs.actions)), np.zeros(len(pairs.actions), int)
        for batch in step_from(job, pairs, samples[stage], rng, spare_seconds(job) / (stage + 1)):
            sample = Sample.of(job.simulator, [batch], len(counts), rng)
            with np.errstate(over="ignore", invalid="ignore"):  # `note_values` explains instead
                totals += sample.backups(future(sample.successors, stage + 1))
            counts += sample.counts
            record.note_sample(sample)
        record.note_counts(counts, samples[stage])
        # A pair that the design lists many times is fitted once, with all of its samples.
        places, index = distinct(np.column_stack(pairs))
        counts, totals = np.bincount(index, counts).astype(int), np.bincount(index, totals)
        tried = np.flatnonzero(counts)[np.argsort(places[counts > 0])]
        targets = totals[tried] / counts[tried]
        record.note_values(targets)
        points = stages.points(pairs.take(places[tried]), stage)
        fits.append(fitter.fit(points, counts[tried], targets))

    policy = FittedPolicy(job.simulator, stages.basis, tuple(reversed(fits)))
    stopped = record.divergence(effective_steps(job)) or "all stages were fitted"
    return record.plan(policy, stopped), record
