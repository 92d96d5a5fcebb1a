"""The least-squares baselines: value iteration, and off-policy LSTD."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import SteadyError, require_count
from ...policy import View
from ...simulation.simulator import Simulator
from ..job import Job, Plan, Planner
from .allowance import affordable
from .backward import Fitter, backward_pass
from .design import Design, Points, Stages, require_design
from .pairs import Counts
from .regression import LinearValues, Regression
from .stationary import ProjectedBellman

# From a batch of observations and the stage to a weight for each observation and action.
Target = Callable[[Any, int], Any]

# Without a horizon the whole sample stays in memory, at some hundred bytes for each step.
_LARGEST_KEPT_SAMPLE = 10**7


@dataclass(frozen=True, kw_only=True)
class _Baseline(Planner):
    samples: int = 20_000
    design: Design | None = None

    def __post_init__(self) -> None:
        require_count("samples", self.samples)
        require_design("design", self.design)

    def _run(self, job: Job, fitter: Fitter, finish: Callable[[ProjectedBellman], Plan]) -> Plan:
        """A backward pass under `FiniteHorizon`; otherwise what `finish` makes of one sample."""
        spec = job.simulator.spec
        staged = spec.objective.staged
        if not staged and self.samples > _LARGEST_KEPT_SAMPLE:
            raise SteadyError(
                f"Without a horizon, samples may be {_LARGEST_KEPT_SAMPLE:,} at most."
            )
        stages = Stages.of(job, self.design, self.samples)
        samples = affordable(job, self.samples, stages.count, least=spec.num_actions)
        if staged:
            return backward_pass(stages, fitter, [samples] * stages.count)[0]
        return finish(ProjectedBellman(stages, fitter, samples))


@dataclass(frozen=True, kw_only=True)
class LeastSquares(_Baseline):
    """Fitted value iteration: regress r + γ max_a Q̂(s', a) on the features, and repeat.

    It can diverge even where the features represent Q* exactly. The result's `stopped` then starts
    with "diverged", and its policy is greedy in the diverged values.

    Attributes:
        samples: simulator calls, split evenly over the design's pairs. `FiniteHorizon` takes this
            many afresh at each stage; the other objectives take them once and sweep over them.
        design: a function from the stage to (states, actions). By default, every allowed action
            at states from random rollouts.
    """

    def solve(self, job: Job) -> Plan:
        return self._run(job, _Regress(), ProjectedBellman.iterate)


@dataclass(frozen=True, kw_only=True)
class Lstd(_Baseline):
    """Off-policy least-squares temporal differences: the action values of a target policy.

    It solves Φᵀ(Φ − γΦ')w = Φᵀr, where Φ' holds the target's features at the successors. Under
    `FiniteHorizon` each stage has its own weights, so the system is solved by a backward pass.
    The result's `policy.q` is the estimate; its actions are one step of policy improvement.

    Attributes:
        samples, design: as for `LeastSquares`.
        target: a function of a batch of observations and the stage, giving the probability of each
            action. Φ' is the combination of the actions' features with these weights, which need
            not sum to 1. By default, allowed actions are equally likely.
    """

    target: Target | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.target is None or callable(self.target)):
            raise SteadyError("target must be a function of (observations, time).")

    def solve(self, job: Job) -> Plan:
        return self._run(job, _Follow(job.simulator, self.target), ProjectedBellman.solve)


class _Regress(Fitter):
    def fit(self, points: Points, counts: Counts, targets: np.ndarray) -> LinearValues:
        return Regression(points, counts).fit(targets)


@dataclass(frozen=True)
class _Follow(_Regress):
    """Backs up the target's actions in place of the best one."""

    simulator: Simulator
    target: Target | None

    def worth(self, values: np.ndarray, view: View, stage: int) -> np.ndarray:
        if self.target is None:
            return values.mean(1, where=view.allowed)
        observations = self.simulator.observation_layout.unpack(view.observations)
        weights = np.asarray(self.target(observations, stage), float)
        if weights.shape != values.shape or not np.isfinite(weights).all():
            raise SteadyError(
                f"target must return a finite weight for each observation and action, of shape "
                f"{values.shape}, but returned shape {weights.shape}."
            )
        if weights[~view.allowed].any():
            raise SteadyError(f"At stage {stage}, target gives weight to a forbidden action.")
        return (weights * values).sum(1)
