"""How LAVIER shares out simulator calls: among its parts, and within a round.

Sizes follow from counts and nominal costs, never from the clock, so that a seed fixes the result.
Only a time budget brings the clock in.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...jobs.job import Job
from ..measuring import LEAST_CALLS, require_room, spare_calls
from .scenarios import Trial
from .settings import LavierSettings

# A round may make this many times the calls that it aims for.
_OVERSHOOT = 1.5
# The first round's anchors have at most so many successors to hold and solve.
_FIRST_SUCCESSORS = 1e6
# Seeds for each state-action pair. They are nearly free when successors merge.
_SCENARIOS_PER_DIMENSION, _LEAST_SCENARIOS, _MERGING_SCENARIOS = 24, 32, 192
# Seeds tried on each probe. Rare events down to about ten in this many are weighed well.
_FIRST_DRAWS, _MOST_DRAWS = 8192, 65_536
_MOST_PROBES = 64
_JUDGING_STEPS, _JUDGING_SECONDS = 25_000, 5.0


@dataclass(frozen=True)
class BudgetAllocation:
    """Each use gets the calls of some nominal seconds, or a share of the budget if that is less."""

    speed: float  # nominal calls a second
    total: float  # the calls that the budget has room for, by count and by the clock
    settings: LavierSettings

    @classmethod
    def of(cls, job: Job, settings: LavierSettings) -> "BudgetAllocation":
        require_room(job)
        total = job.calls_left
        if job.budget.seconds is not None:
            total = min(total, job.budget.seconds * job.simulator.measure_speed())
        return cls(job.simulator.speed, max(total, LEAST_CALLS), settings)

    def sizes(self, level: float, most_calls: float = math.inf) -> "RoundSizes":
        return RoundSizes(min(self.first_round * 2**level, most_calls), level, self.settings)

    @property
    def first_round(self) -> float:
        """Few enough to leave room for several larger rounds."""
        return min(0.6 * self.speed, self.total / 16)

    @property
    def table(self) -> float:
        """For the transition probabilities between listed states, after which no round follows."""
        return min(2.4 * self.speed, self.total / 2)


def round_calls(job: Job) -> float:
    """What the next round may aim for."""
    return spare_calls(job) / _OVERSHOOT


@dataclass(frozen=True)
class RoundSizes:
    """The sizes of one round, given the simulator calls that it may make."""

    calls: float
    level: float  # anchors double from one level to the next
    settings: LavierSettings

    @property
    def probes(self) -> int:
        return int(np.clip(math.sqrt(self.calls) / 32, 4, _MOST_PROBES))

    @property
    def draws(self) -> int:
        wanted = min(_FIRST_DRAWS * 2**self.level, _MOST_DRAWS)
        return int(np.clip(0.15 * self.calls / self.probes, 8, wanted))

    def scenarios(self, trial: Trial) -> int:
        """How many seeds stand for the noise."""
        kinds = len(trial.effects)
        wanted = np.clip(
            _SCENARIOS_PER_DIMENSION * trial.dimensions,
            _LEAST_SCENARIOS,
            self.settings.most_scenarios,
        )
        wanted = min(_MERGING_SCENARIOS if trial.merging else wanted, 8 * kinds)
        return int(np.clip(math.sqrt(self.calls) / 20, min(kinds + 1, 8), wanted))

    def anchors(self, calls_each: float, successors_each: float) -> int:
        """How many anchors there is room for, given what each of them costs."""
        wanted = (
            min(self.settings.first_anchors, _FIRST_SUCCESSORS / successors_each) * 2**self.level
        )
        return int(max(min(0.5 * self.calls / calls_each, wanted), 4))

    @property
    def exploring_steps(self) -> int:
        return int(min(0.05 * self.calls, 32 * self.settings.first_anchors * 2**self.level))

    @property
    def pool_steps(self) -> int:
        return int(min(0.05 * self.calls, 30_000))

    def judging_steps(self, cost: float) -> int:
        """For a policy that takes `cost` seconds a step. Early rounds differ widely: few do."""
        wanted = _JUDGING_STEPS * (1 if self.level < 2 else 4)
        return int(min(0.25 * self.calls, wanted, max(_JUDGING_SECONDS / cost, _JUDGING_STEPS)))
