"""Planning under limits on metrics, by putting prices on them (Lagrangian relaxation).

Each policy that is planned at some prices becomes a column of a small linear program, which finds
the best mix of them within the limits. Its duals suggest the next prices, as in Dantzig–Wolfe.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import SteadyError
from ..jobs.job import Budget, Job
from ..simulation.evaluation import default_steps
from ..simulation.intervals import Estimate
from ..simulation.returns import sample_returns
from ..simulation.simulator import Simulator
from .grid import off_grid
from .job import Plan, Planner
from .measuring import CALLS_PER_STEP, spare_calls, spare_seconds

_MOST_PLANS = 14
# While no mix meets a limit, its price rises by this factor.
_RISE = 4.0
# The search ends when no mix beats the best single policy by this share of the value. Past the
# second share, the result says so.
_CLOSE, _NOTABLE = 0.003, 0.01
# Of a budget, the share for the first plan.
_FIRST_SHARE = 0.3
# A policy that is close to a limit is measured for this many times as long.
_LONGER = 6


class _Column(NamedTuple):
    plan: Plan
    prices: np.ndarray  # at which it was planned
    value: float
    usage: np.ndarray  # of each limited metric: the upper end of its interval
    least: np.ndarray  # and the lower end


@dataclass(frozen=True)
class Limited(Planner):
    """A planner, under limits. It is one step, so that a journal keeps all of its samples."""

    method: Planner
    at_most: Mapping[str, float]
    steps: int | None = None  # of each measurement

    semi_markov = True

    def step(self, job: Job, state: None) -> Plan:
        limits, columns = np.array(list(self.at_most.values()), float), []
        steps = self.steps or default_steps(job.simulator)
        steps = int(max(min(steps, spare_calls(job) / (4 * _MOST_PLANS * CALLS_PER_STEP)), 1))
        prices = duals = caps = np.zeros(len(limits))
        plan, gap = self._solved(job, prices, _FIRST_SHARE), math.inf
        for number in range(_MOST_PLANS):
            before = job.simulator.calls, job.seconds
            plan = plan if not number else self._replanned(job, plan, prices)
            value = self._measured(job, plan, steps, 1, 2)
            column = _Column(
                plan, prices, value.mean, self._usage(value, "high"), self._usage(value, "low")
            )
            # A policy that is found again takes the place of its twin, with the nearer prices.
            columns = [other for other in columns if other.value != column.value] + [column]
            if not number:
                caps = (abs(value.mean) or 1) / (np.maximum(abs(column.usage), abs(limits)) + 1e-12)
            weights, duals, short = _best_mix(columns, limits, caps)
            if best := _best_within(columns, limits):
                job.checkpointer.policy = off_grid(best.plan.policy)
                gap = weights @ [column.value for column in columns] - best.value
                size, unused = abs(best.value), best.prices @ (limits - best.usage)
                if gap <= _CLOSE * size and unused <= _NOTABLE * size:
                    break
            spent = job.simulator.calls - before[0], job.seconds - before[1]
            if 2 * spent[0] > spare_calls(job) or 2 * spent[1] > spare_seconds(job):
                break
            caps = np.where(short, _RISE * caps, caps)
            # The frontier may be too flat for duals to steer by, so every other try interpolates.
            weights = (weights + (weights > 0) / np.count_nonzero(weights)) / 2
            between = weights @ [column.prices for column in columns]
            prices = duals if short.any() or number % 2 else between
        return self._confirmed(job, columns, limits, duals, gap, steps)

    def _confirmed(
        self,
        job: Job,
        columns: list[_Column],
        limits: np.ndarray,
        duals: np.ndarray,
        gap: float,
        steps: int,
    ) -> Plan:
        """The best policy that meets the limits on fresh noise too."""
        possible = [column for column in columns if (column.least <= limits).all()]
        for number, (plan, prices, _, usage, _) in enumerate(
            sorted(possible, key=lambda c: -c.value)
        ):
            # One whose interval held a limit must now be shown to meet it, on a longer run.
            doubtful = bool((usage > limits).any())
            if doubtful and job.budget != Budget():
                continue
            value = self._measured(job, plan, steps, _LONGER if doubtful else 1, 15, number)
            if (self._usage(value, "high" if doubtful else "mean") > limits).any():
                continue
            stopped = f"met the limits after trying {len(columns)} policies"
            if far := gap > _NOTABLE * abs(value.mean):
                stopped += f", though a random mix of them would gain {gap:.2g} more"
            prices = np.where(duals > 0, duals if far else prices, 0).tolist()
            named = dict(zip(self.at_most, prices, strict=True))
            method = plan.method or self.method
            return Plan(
                plan.policy, plan.history, f"{stopped}; {plan.stopped}", method, value, prices=named
            )
        nearest = min(columns, key=lambda column: (column.usage - limits).max())
        job.checkpointer.policy = off_grid(nearest.plan.policy)
        found = ", ".join(
            f"{name} up to {n:.4g}" for name, n in zip(self.at_most, nearest.usage, strict=True)
        )
        raise SteadyError(
            f"No policy was found for {job.simulator.spec.name} that is shown to meet the limits "
            f"{dict(self.at_most)}. The nearest, which is this error's `policy`, has {found}."
        )

    def _solved(self, job: Job, prices: np.ndarray, share: float) -> Plan:
        part = self._priced(job, prices).within(share)
        state = self.method.init(part)
        while not self.method.finished(state):
            state = self.method.step(part, state)
        return state

    def _replanned(self, job: Job, plan: Plan, prices: np.ndarray) -> Plan:
        assert plan.replan is not None
        again = plan.replan(self._priced(job, prices).within(1 / _MOST_PLANS))
        return replace(again, method=plan.method)

    def _priced(self, job: Job, prices: np.ndarray) -> Job:
        named = dict(zip(self.at_most, prices, strict=True))
        return job.but(prices=np.array([named.get(n, 0.0) for n in job.simulator.metric_names]))

    def _measured(self, job: Job, plan: Plan, steps: int, factor: int, *purpose: int) -> Estimate:
        job.report("measuring the metrics")
        policy, patience = off_grid(plan.policy), 1 if job.budget.calls else 16
        steps = factor * min(steps, self.steps or default_steps(job.simulator, policy))
        [returns] = sample_returns(
            job.simulator, [policy], job.seeds(*purpose), steps, patience=patience
        )
        return Estimate.of(returns)

    def _usage(self, value: Estimate, end: str) -> np.ndarray:
        own = [value.metrics[name] for name in self.at_most]
        return np.array([one.mean if one.drifting else getattr(one, end) for one in own])


def require_limits(simulator: Simulator, at_most: Any) -> dict[str, float]:
    """The limits as plain numbers, each of which names a metric of the model."""
    if not isinstance(at_most, Mapping):
        raise SteadyError(f'at_most is a dictionary, as in {{"lost": 0.25}}, not {at_most!r}.')
    for name, limit in at_most.items():
        if name not in (known := simulator.metric_names):
            has = f"Its metrics are {', '.join(known)}." if known else "It has none."
            raise SteadyError(
                f"at_most names {name!r}, which is not among the metrics of {simulator.spec.name}. "
                f"{has} Return it from `step`, as in Step(..., metrics={{{name!r}: ...}})."
            )
        if not (isinstance(limit, Real) and math.isfinite(limit)):
            raise SteadyError(f"The limit on {name} must be a finite number, not {limit!r}.")
    return {name: float(limit) for name, limit in at_most.items()}


def _best_within(columns: list[_Column], limits: np.ndarray) -> _Column | None:
    feasible = (column for column in columns if (column.usage <= limits).all())
    return max(feasible, key=lambda column: column.value, default=None)


def _best_mix(
    columns: list[_Column], limits: np.ndarray, caps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its weights, the limits' prices, and which limits it passes at the price of their caps."""
    from scipy.optimize import linprog  # slow to import

    values, count = np.array([column.value for column in columns]), len(columns)
    scale = np.ptp(values) or abs(values[0]) or 1
    excess = (np.array([column.usage for column in columns]) - limits) * caps / scale
    found: Any = linprog(
        np.append((values.max() - values) / scale, np.ones(len(limits))),
        np.hstack([excess.T, -np.eye(len(limits))]),
        np.zeros(len(limits)),
        np.append(np.ones(count), np.zeros(len(limits)))[None],
        [1],
    )
    return found.x[:count], -found.ineqlin.marginals * caps, found.x[count:] > 1e-9
