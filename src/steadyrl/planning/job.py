"""What a planner is given, and what it hands back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import SteadyError, as_count
from ..jobs.progress import Progress, Reporter
from ..policy import Policy
from ..simulation.evaluation import Estimate
from ..simulation.simulator import Simulator
from ..storage.checkpoints import Checkpointer
from .greedy_policy import GreedyPolicy


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A limit on planning, final evaluation included. Whichever runs out first ends it.

    None and infinity both mean no limit.
    """

    seconds: float | None = None
    calls: int | None = None

    def __post_init__(self) -> None:
        for name in ("seconds", "calls"):
            if isinstance(limit := getattr(self, name), Real) and limit == math.inf:
                object.__setattr__(self, name, None)
        if self.calls is not None:
            object.__setattr__(self, "calls", as_count("A budget's calls", self.calls))
        if self.seconds is not None and not (isinstance(self.seconds, Real) and self.seconds > 0):
            raise SteadyError(f"A budget's seconds must be positive, not {self.seconds!r}.")


class Checkpoint(NamedTuple):
    """A checkpoint of planning."""

    calls: int = 0
    seconds: float = 0.0
    state: Any = None


@dataclass(frozen=True)
class Job:
    """One call of `plan`."""

    simulator: Simulator
    seed: int
    budget: Budget
    reporter: Reporter | None
    checkpointer: Checkpointer
    acting: Callable[[GreedyPolicy], Policy]  # from a planned policy to one for the user's model
    started: float  # on the simulator's clock
    resumed: Any  # the state that an earlier process kept last, or None

    def keep(self, state: Any, best: GreedyPolicy | None) -> None:
        """Mark a point from which the job can go on, given only `state` as `resumed`."""
        standing = Checkpoint(self.simulator.calls, self.seconds, state)
        self.checkpointer.keep(standing, best and self.acting(best))

    @property
    def seconds(self) -> float:
        return self.simulator.clock() - self.started

    @property
    def calls_left(self) -> float:
        return (self.budget.calls or math.inf) - self.simulator.calls

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or math.inf) - self.seconds

    def seeds(self, *purpose: int) -> np.random.SeedSequence:
        """Randomness that depends only on the job's seed and on `purpose`."""
        return np.random.SeedSequence((self.seed, 1), spawn_key=purpose)

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(self.seeds(*purpose))

    def report(self, activity: str, value: float | None = None) -> None:
        if self.reporter is not None:
            self.reporter(Progress(activity, self.simulator.calls, value=value))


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

    anchors: int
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
    value: Estimate | None = None  # only from an exact calculation
    bound: float | None = None  # Theorem 1's bound on the loss, only where its assumptions hold


class Planner(ABC):
    """A method for `plan`: a frozen dataclass of settings, and `solve`."""

    @abstractmethod
    def solve(self, job: Job) -> Plan: ...
