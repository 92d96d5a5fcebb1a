"""Least-squares value iteration without a horizon: one sample, and one set of weights."""

import math

import numpy as np
from jaxtyping import Float
from scipy.sparse import linalg

from ...objectives import Episodic
from ..job import Plan
from .allowance import spare_seconds
from .backward import Fitter, Record, effective_steps
from .design import Stages
from .pairs import step_from
from .policy import FittedPolicy
from .regression import LinearValues, Regression
from .sample import Sample

Weights = Float[np.ndarray, "groups d"]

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
# GMRES stops at this relative residual, and keeps at most so many directions.
_RESIDUAL, _DIRECTIONS = 1e-10, 500


class ProjectedBellman:
    """The map from weights to the least-squares fit of their backups, on one fixed sample.

    Under `Average` the values are relative: each backup gives up the successors' mean value.
    """

    def __init__(self, stages: Stages, fitter: Fitter, samples: int) -> None:
        job, rng = stages.job, stages.job.rng(1)
        self._stages, self._fitter, self._record = stages, fitter, Record(job)
        self._objective = job.simulator.spec.objective
        pairs = stages.pairs(0)
        batches = step_from(job, pairs, samples, rng, spare_seconds(job) / 2)
        self._sample = Sample.of(job.simulator, batches, len(pairs.actions), rng)
        self._tried = np.flatnonzero(self._sample.counts)
        self._counts = self._sample.counts[self._tried]
        self._record.note_sample(self._sample)
        self._record.note_counts(self._counts, samples)
        points = stages.points(pairs.take(self._tried), 0)
        self._regression = Regression(points, self._counts)
        self._vectors = stages.basis.vectors(job.simulator, self._sample.successors, 0)
        self._zeros = np.zeros((points.groups, points.vectors.shape[1]))
        average = self._objective.continuing
        self._steps = _AVERAGE_STEPS if average else effective_steps(job)

    def __call__(self, weights: Weights) -> Weights:
        return self._regression.fit(self._targets(weights)).weights

    def iterate(self) -> Plan:
        """Apply the map from zero until the values settle, diverge, or reach a limit."""
        job, record, objective = self._stages.job, self._record, self._objective
        sweeps = math.ceil(_SWEEPS_PER_STEP * min(self._steps, _MOST_STEPS))
        stopped = f"did not settle in {sweeps:,} sweeps"
        if isinstance(objective, Episodic) and objective.max_steps <= sweeps:
            sweeps, stopped = objective.max_steps, "made one sweep for each step of an episode"
        pace = _DAMPING if objective.continuing else 1.0
        weights, targets = self._zeros, np.zeros(len(self._counts))
        job.report("sweeping")
        for sweep in range(1, sweeps + 1):
            change = self._targets(weights) - targets
            targets = targets + pace * change
            weights = self._regression.fit(targets).weights
            record.note_values(targets)
            if divergence := record.divergence(effective_steps(job, sweeps)):
                return self._plan(weights, divergence)
            if np.abs(change).max() <= _SETTLED * record.largest_reward:
                return self._plan(weights, f"settled after {sweep:,} sweeps")
            if spare_seconds(job) < 0:
                return self._plan(weights, f"the time budget ran out after {sweep:,} sweeps")
        return self._plan(weights, stopped)

    def solve(self) -> Plan:
        """The fixed point of the map, which must be affine, even where iterating it diverges."""
        offset, size = self(self._zeros).ravel(), self._zeros.size

        def residual(flat: np.ndarray) -> np.ndarray:
            return flat - (self(flat.reshape(self._zeros.shape)).ravel() - offset)

        system = linalg.LinearOperator((size, size), residual, dtype=float)  # type: ignore[call-arg]
        flat, failed = linalg.gmres(system, offset, rtol=_RESIDUAL, restart=_DIRECTIONS, maxiter=2)
        weights = flat.reshape(self._zeros.shape)
        self._record.note_values(self._targets(weights))
        outcome = "found no fixed point" if failed else "solved for the fixed point"
        divergence = self._record.divergence(effective_steps(self._stages.job))
        return self._plan(weights, divergence or outcome)

    def _targets(self, weights: Weights) -> Float[np.ndarray, " pairs"]:
        values = LinearValues(weights).predict(self._vectors).values
        future = self._fitter.worth(values, self._sample.successors, 0)
        if self._objective.continuing:
            future = future - future.mean()
        return self._sample.backups(future)[self._tried] / self._counts

    def _plan(self, weights: Weights, stopped: str) -> Plan:
        stages = self._stages
        policy = FittedPolicy(stages.job.simulator, stages.basis, (LinearValues(weights),))
        return self._record.plan(policy, stopped)
