"""Measuring a planned policy, with what is left of the budget."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..policy import Policy, View
from ..simulation.evaluation import Estimate, default_steps
from ..simulation.returns import sample_returns
from .greedy_policy import GreedyPolicy
from .job import Extrapolation, Job, Plan

# Extrapolation is sampled on about this many of the steps, some at each of this many times.
_WATCHED_LANES, _WATCHED_TIMES = 64, 64
# Under a time budget, a pilot of this many steps tells how many more there is time for.
_PILOT_STEPS = 2000
# A step may take a second call, for the reward of stopping, and the last episodes may run long.
CALLS_PER_STEP = 2.5


@dataclass
class _Watched(Policy):
    """A policy that keeps a thinning sample of what it sees."""

    policy: GreedyPolicy
    seen: list[tuple[View, int]] = field(default_factory=list)
    decisions: int = 0
    stride: int = 1

    def decide(
        self, view: View, memory: np.ndarray, time: int | None, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.decisions % self.stride == 0:
            self.seen.append((view.take(np.arange(len(memory))[:_WATCHED_LANES]), time or 0))
        if len(self.seen) > _WATCHED_TIMES:
            self.seen, self.stride = self.seen[::2], 2 * self.stride
        self.decisions += 1
        return self.policy.decide(view, memory, time, rng)

    def extrapolation(self) -> Extrapolation | None:
        norms = [self.policy.norms(view, self.policy.stage(time)) for view, time in self.seen]
        known = [part for part in norms if part is not None]
        return Extrapolation.of(np.concatenate(known)) if known else None


def measure(job: Job, found: Plan, steps: int | None) -> tuple[Estimate, Extrapolation | None]:
    """A plan's value on noise that planning never saw, and how far it extrapolates on the way."""
    if found.value is not None:
        return found.value, Extrapolation.of(np.ones(1))
    simulator, policy = job.simulator, _Watched(found.policy)
    affordable = job.calls_left / CALLS_PER_STEP
    if job.budget.seconds is not None:
        before, pilot = job.seconds, int(min(_PILOT_STEPS, affordable / 4))
        [tried] = sample_returns(simulator, [found.policy], job.seeds(0), pilot, patience=1)
        rate = tried.steps / (job.seconds - before)
        affordable = min(job.calls_left / CALLS_PER_STEP, max(rate * job.seconds_left, pilot))
    steps = int(min(steps or default_steps(simulator, found.policy), affordable))
    patience = math.floor(np.clip(affordable / max(steps, 1), 1, 16))
    [returns] = sample_returns(simulator, [policy], job.seeds(), steps, patience=patience)
    return Estimate.of(returns), policy.extrapolation()
