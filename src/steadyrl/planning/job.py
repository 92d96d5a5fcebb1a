"""What a planner is, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from ..jobs.job import Job, Solver
from ..policy import Policy
from ..simulation.intervals import Estimate
from ..spec import provides
from .greedy_policy import GreedyPolicy
from .grid import off_grid


@dataclass(frozen=True)
class Extrapolation:
    """The ℓ1 norms of some queries' weights. A norm of 1 is pure interpolation."""

    mean: float
    high: float  # the 99th percentile
    largest: float
    outside: float = 0.0  # the share of queries outside the anchors' span, which have no norm

    @classmethod
    def of(cls, norms: np.ndarray) -> "Extrapolation":
        inside = np.isfinite(norms)
        outside = float((~inside).sum() / max(norms.size, 1))
        norms = norms[inside] if inside.any() else np.ones(1)
        high = np.quantile(norms, 0.99, method="higher")
        return cls(float(norms.mean()), float(high), float(norms.max()), outside)


@dataclass(frozen=True)
class Round:
    """One round of planning. Its `value` served to choose a round, so it is not the result's."""

    anchors: int  # 0 for a network
    samples: int  # simulator calls so far
    seconds: float
    value: Estimate | None = None
    extrapolation: Extrapolation | None = None  # at the anchors' successors
    capped: float = 0.0  # the share of successors whose value was capped
    kept: bool = True  # whether it replaced the best policy so far
    settled: bool = True  # whether its sweeps converged


@dataclass(frozen=True)
class Plan:
    policy: GreedyPolicy
    history: tuple[Round, ...]
    stopped: str  # why planning ended, in words
    method: Any = None  # the planner that made the policy, where that is not the one asked for
    value: Estimate | None = None  # from an exact calculation, or one that confirmed limits
    bound: float | None = None  # Theorem 1's bound on the loss, only where its assumptions hold
    prices: dict[str, float] = field(default_factory=dict)  # of limits
    # Plans again for a job with other prices, at a fraction of the cost. No checkpoint holds it.
    replan: Callable[[Job], "Plan"] | None = None


@dataclass(frozen=True)
class Planner(Solver):
    """A method for `plan`: its settings, and steps of which the last gives a `Plan`.

    Any other state has a `policy`, which is the best so far or None.
    """

    def finished(self, state: Any) -> bool:
        return isinstance(state, Plan)

    def policy(self, job: Job, state: Any) -> Policy | None:
        policy = state.policy and off_grid(state.policy)
        return job.model.acting_policy(policy) if policy and recasts(job.model) else policy

    def is_milestone(self, state: Any) -> bool:
        return True

    def stored(self, state: Any) -> Any:
        return replace(state, replan=None) if isinstance(state, Plan) else state

    def restored(self, job: Job, stored: Any) -> Any:
        # A sample of calls confirms neither a value that is called exact, nor a user's functions.
        exact = isinstance(stored, Plan) and stored.value and not job.environment.fingerprint()
        functions = any(callable(getattr(self, own.name)) for own in fields(self))
        return None if exact or functions else stored


def recasts(model: Any) -> bool:
    """Whether the model is planned in another form, as a POMDP is over its beliefs.

    Such a model has `planning_model()`, which gives a model with the same optimal value, and
    `acting_policy(planned)`, which turns a policy for that model into one for itself.
    """
    return provides(model, "planning_model")
