"""The least-squares baselines: value iteration, and off-policy LSTD."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from ...approximation.regression import least_squares
from ...errors import SteadyError, require_count
from ...jobs.job import Job
from ...mdp.solvers import affine_fixed_point
from ...mdp.tabular import tables_kept
from ...mdp.transitions import Table
from ...policy import View
from ...simulation.simulator import Simulator
from ..grid import on_grid
from ..job import Plan, Planner
from .backward import Monitor, StateValues, effective_horizon, fit_stages
from .policy import FittedPolicy, LinearValues, largest_allowed
from .sampling import (
    Design,
    Points,
    Stages,
    affordable,
    pooled,
    require_design,
    spare_seconds,
    step_from,
)

Targets = Float[np.ndarray, " pairs"]

# Directions this much weaker than the strongest are dropped: the features of a float32 model
# that depend on each other exactly still differ by about 1e-7.
_WEAKEST_DIRECTION = 1e-6
# Without a horizon the whole sample stays in memory, at some hundred bytes for each step.
_LARGEST_KEPT_SAMPLE = 10**7
# Sweeps have settled when no value moves by more than this share of the largest reward.
_SETTLED = 1e-5
# Settling takes about ln(1 / _SETTLED) = 12 sweeps for each step that the objective looks ahead.
# After twice as many, the values are going round in circles.
_SWEEPS_PER_STEP = 25
# A long-run average is taken to look this far ahead, and no objective gets more sweeps than the
# second number allows for.
_AVERAGE_STEPS, _MOST_STEPS = 200, 2000
# Under `Average`, a sweep moves only this share of the way, so that periodic chains settle.
_DAMPING = 0.5


@dataclass(frozen=True, kw_only=True)
class _Baseline(Planner):
    samples: int = 20_000
    design: Design | None = None

    def __post_init__(self) -> None:
        require_count("samples", self.samples)
        require_design("design", self.design)

    def _run(
        self, job: Job, state_values: StateValues, finish: Callable[["_ProjectedBellman"], Plan]
    ) -> Plan:
        """A backward pass under `FiniteHorizon`; otherwise what `finish` makes of one sample."""
        spec = job.simulator.spec
        if not spec.objective.staged and self.samples > _LARGEST_KEPT_SAMPLE:
            raise SteadyError(
                f"Without a horizon, samples may be {_LARGEST_KEPT_SAMPLE:,} at most."
            )
        stages = Stages.of(job, self.design, self.samples)
        samples = affordable(job, self.samples, stages.count, least=spec.num_actions)
        if spec.objective.staged:
            return fit_stages(stages, [samples] * stages.count, _regress, state_values)[0]
        return finish(_ProjectedBellman(stages, samples, state_values))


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

    >>> def both(stage):
    ...     return [1, 2], [0, 0]
    >>> model = sr.problems.TwoState(horizon=5)  # every value is 0
    >>> policy = sr.plan(model, sr.LeastSquares(design=both), evaluation_steps=100).policy
    >>> abs(policy.q([1], time=0).item()) < 0.5
    True
    """

    def step(self, job: Job, state: None) -> Plan:
        return self._run(on_grid(job), largest_allowed, lambda bellman: bellman.sweep()[0])


@dataclass(frozen=True, kw_only=True)
class Lstd(_Baseline):
    """Off-policy least-squares temporal differences: the action values of a target policy.

    It solves Φᵀ(Φ − γΦ')w = Φᵀr, where Φ' holds the target's features at the successors. Under
    `FiniteHorizon` each stage has its own weights, so the system is solved by a backward pass.
    Under `Episodic`, sweeps over one sample count the steps to go, unless they diverge.
    The result's `policy.q` is the estimate; its actions are one step of policy improvement.

    Attributes:
        samples, design: as for `LeastSquares`.
        target: a function of a batch of observations and the stage, giving the probability of each
            action. Φ' is the combination of the actions' features with these weights, which need
            not sum to 1. By default, allowed actions are equally likely.

    >>> def both(stage):
    ...     return [1, 2], [0, 0]
    >>> model = sr.problems.TwoState(horizon=5)  # every value is 0
    >>> policy = sr.plan(model, sr.Lstd(design=both), evaluation_steps=100).policy
    >>> abs(policy.q([1], time=0).item()) < 0.5
    True
    """

    target: Callable[[Any, int], Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.target is None or callable(self.target)):
            raise SteadyError("target must be a function of (observations, time).")

    def step(self, job: Job, state: None) -> Plan:
        job = on_grid(job)
        return self._run(job, partial(self._expected, job.simulator), _ProjectedBellman.solve)

    def _expected(self, simulator: Simulator, values: Table, view: View, stage: int) -> np.ndarray:
        """The value of each state under the target."""
        if self.target is None:
            return values.mean(1, where=view.allowed)
        observations = simulator.observation_layout.unpack(view.observations)
        weights = np.asarray(self.target(observations, stage), float)
        if weights.shape != values.shape or not np.isfinite(weights).all():
            raise SteadyError(
                f"target must return a finite weight for each observation and action, of shape "
                f"{values.shape}, but returned shape {weights.shape}."
            )
        if weights[~view.allowed].any():
            raise SteadyError(f"At stage {stage}, target gives weight to a forbidden action.")
        return (weights * values).sum(1)


def _regression(points: Points, counts: np.ndarray) -> Callable[[Targets], LinearValues]:
    """Least squares for any targets, in which a point counts once for each of its samples."""

    def solver(rows: np.ndarray | slice) -> Float[np.ndarray, "d n"]:
        # Columns are scaled, so that units do not matter.
        lengths = np.sqrt(counts[rows] @ points.vectors[rows] ** 2)
        lengths[lengths == 0] = 1
        scaled = least_squares(points.vectors[rows] / lengths, counts[rows], _WEAKEST_DIRECTION)
        return scaled / lengths[:, None]

    # A group without points gets the worst target everywhere.
    solvers = [
        (rows, solver(rows) if len(rows) else solver(slice(None)).sum(1))
        for rows in points.by_group()
    ]
    return lambda targets: LinearValues(
        np.array([s @ targets[rows] if len(rows) else s * targets.min() for rows, s in solvers])
    )


def _regress(points: Points, counts: np.ndarray, targets: Targets) -> LinearValues:
    return _regression(points, counts)(targets)


class _ProjectedBellman:
    """Backups on one fixed sample, each projected onto the basis by least squares.

    Under `Average` the values are relative: each backup gives up the successors' mean value.
    """

    def __init__(self, stages: Stages, samples: int, state_values: StateValues) -> None:
        job, rng, pairs = stages.job, stages.job.rng(1), stages.pairs(0)
        batches = step_from(job, pairs, samples, rng, spare_seconds(job) / 2)
        tried, self.transitions, self.successors = pooled(job.simulator, batches, rng)
        self.job, self.objective = job, job.simulator.spec.objective
        self.state_values = state_values
        self.policy = partial(FittedPolicy, job.simulator.observer, stages.basis)
        self.vectors = stages.basis(job.simulator.observer, self.successors, 0)
        self.project = _regression(stages.points(pairs.take(tried), 0), self.transitions.counts)
        self.zero = self.project(np.zeros(len(tried)))
        self.monitor = Monitor(job)
        self.monitor.note_rewards(self.transitions)
        self.monitor.note_counts(self.transitions.counts, samples)

    def backup(self, fit: LinearValues) -> Targets:
        future = self.state_values(fit(self.vectors)[0], self.successors, 0)
        level = future.mean() if self.objective.continuing else 0
        return self.transitions.backup(future - level)

    def sweep(self) -> tuple[Plan, bool]:
        """Iterate from zero, and say whether that ended well: not by diverging or circling."""
        monitor, objective = replace(self.monitor), self.objective
        steps = _AVERAGE_STEPS if objective.continuing else effective_horizon(objective)
        sweeps = math.ceil(_SWEEPS_PER_STEP * min(steps, _MOST_STEPS))
        damping = _DAMPING if objective.continuing else 1.0
        fit, fits, targets = self.zero, [], np.zeros_like(self.transitions.rewards)
        self.job.report("sweeping")
        for sweep in range(1, sweeps + 1):
            change = self.backup(fit) - targets
            monitor.note_values(targets := targets + damping * change)
            fit = self.project(targets)
            # Under a step limit, sweep n gives the values with n steps to go.
            fits = [*fits[: tables_kept(objective) - 1], fit]
            if divergence := monitor.divergence(sweep):
                return monitor.plan(self.policy((fit,)), divergence), False
            if np.abs(change).max() <= _SETTLED * max(map(abs, monitor.rewards)):
                stopped = f"settled after {sweep:,} sweeps"
            elif sweep == objective.limit:
                stopped = "made one sweep for each step of an episode"
            elif spare_seconds(self.job) < 0:
                stopped = f"the time budget ran out after {sweep:,} sweeps"
            else:
                continue
            return monitor.plan(self.policy(tuple(reversed(fits))), stopped), True
        return monitor.plan(self.policy((fit,)), f"did not settle in {sweeps:,} sweeps"), False

    def solve(self) -> Plan:
        """The fixed point of affine backups, even where iterating them diverges.

        A fixed point knows no step limit, so under one it is the second choice.
        """
        if self.objective.limit and (swept := self.sweep())[1]:
            return swept[0]

        def fit_of(flat: np.ndarray) -> LinearValues:
            return LinearValues(flat.reshape(self.zero.weights.shape))

        flat, found = affine_fixed_point(
            lambda flat: self.project(self.backup(fit_of(flat))).weights.ravel(),
            self.zero.weights.size,
        )
        self.monitor.note_values(self.backup(fit_of(flat)))
        outcome = "solved for the fixed point" if found else "found no fixed point"
        return self.monitor.plan(self.policy((fit_of(flat),)), self.monitor.divergence() or outcome)
