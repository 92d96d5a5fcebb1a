"""Choosing between rounds by paired simulation."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..jobs.job import Job
from ..policy import Policy
from ..simulation.intervals import Estimate, Returns
from ..simulation.returns import WEIGHT_LEFT, sample_returns

Tried = TypeVar("Tried", bound=Policy, covariant=True)

# A gain counts when it is this many standard errors, and more than this share of the value.
_CLEAR, _NEGLIGIBLE = 2.0, 1e-3
_PROMISING = 0.9
# A later round has more and better placed anchors, so it wins unless it loses by this many.
# Any less, and one early round that was lucky on the trial's noise would beat all that follow.
BENEFIT_OF_DOUBT = 2.5
# Rounds are judged on the same noise until their number of steps has doubled.
_GROWTH = 2
# LAVIER's trials are dear and only rank its rounds, so they cut discounted episodes here.
BRIEF = 0.03


@dataclass(frozen=True)
class Entry(Generic[Tried]):
    """A policy, and its returns in a trial of so many steps."""

    policy: Tried
    steps: int
    returns: np.ndarray

    @property
    def value(self) -> Estimate:
        return Estimate.of(Returns(self.returns, self.steps))


def enter(job: Job, policy: Tried, steps: int, weight_left: float = WEIGHT_LEFT) -> Entry[Tried]:
    """Try a policy on the noise that all of a job's trials share."""
    [returns] = sample_returns(
        job.simulator,
        [policy],
        job.seeds(2),
        steps,
        sample=True,
        patience=1,
        weight_left=weight_left,
    )
    charges = (
        0 if job.prices is None else job.prices @ [own.values for own in returns.metrics.values()]
    )
    return Entry(policy, steps, returns.values - charges)


class Verdict(NamedTuple):
    """How a challenger did beside the best policy so far."""

    gain: float
    error: float
    negligible: float

    @classmethod
    def of(cls, challenger: Entry, best: Entry, tolerance: float = _NEGLIGIBLE) -> "Verdict":
        # Trials of equal steps may differ in their number of episodes, but start with the same.
        shared = min(len(challenger.returns), len(best.returns))
        gains = challenger.returns[:shared] - best.returns[:shared]
        error = gains.std(ddof=1) / np.sqrt(shared)
        return cls(gains.mean(), error, tolerance * abs(best.returns.mean()))

    def __str__(self) -> str:
        return f"{self.gain:.2g} ± {_CLEAR * self.error:.2g}"

    def wins(self, doubt: float) -> bool:
        """Whether the challenger replaces the best, if it may lose by so many standard errors."""
        return bool(self.gain >= -doubt * self.error)

    @property
    def differs(self) -> bool:
        return bool(abs(self.gain) > max(_CLEAR * self.error, self.negligible))

    @property
    def improves(self) -> bool:
        return self.differs and bool(self.gain > 0)

    @property
    def promises(self) -> bool:
        """Whether it may well gain. One episode, however much it gains, is one standard error."""
        return bool(self.gain > max(_PROMISING * self.error, self.negligible))

    @property
    def sharp(self) -> bool:
        """Whether the trial can see a gain that is not negligible."""
        return bool(self.error <= self.negligible)

    @property
    def equal(self) -> bool:
        """Whether the trial is sharp enough to show that any difference is negligible."""
        return bool(abs(self.gain) + _CLEAR * self.error <= self.negligible)


def challenge(job: Job, policy: Policy, best: Entry, steps: int) -> tuple[Entry, Entry, Verdict]:
    """The challenger's entry and the best one's, on the same noise, and the verdict."""
    if steps >= _GROWTH * best.steps:
        best = enter(job, best.policy, steps, BRIEF)
    challenger = enter(job, policy, best.steps, BRIEF)
    return challenger, best, Verdict.of(challenger, best)
