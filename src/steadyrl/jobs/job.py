"""The one driver of `plan` and `learn`. It owns the budget, the checkpoints and the progress."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import SteadyError, as_count, require_count
from ..parallel import worker_pool
from ..policy import Policy
from ..simulation.environment import Environment
from ..simulation.managed import managed
from ..simulation.simulator import Simulator
from ..storage.accounts import plain
from ..storage.checkpoints import Checkpointer, FolderCheckpointer, Out, locked
from ..storage.saving import Folder
from .progress import Progress, Reporter
from .start import Start

# Where checkpoints are spaced out, writing them takes at most this share of the time.
_WRITING_SHARE = 0.03


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A limit on planning, final evaluation included. Whichever runs out first ends it.

    None and infinity both mean no limit.

    Attributes:
        seconds: by the clock.
        calls: of the simulator.

    >>> model = sr.problems.TwoState(horizon=5)
    >>> sr.plan(model, budget=sr.Budget(calls=5000)).samples <= 5000
    True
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


class Solver(ABC):
    """A method as the driver sees it: steps from one immutable state to the next."""

    interval = 0.0  # the least seconds between checkpoints
    semi_markov = False  # whether it allows for steps of unequal duration

    def init(self, job: "Job") -> Any:
        """The first state."""
        return None

    @abstractmethod
    def step(self, job: "Job", state: Any) -> Any: ...

    @abstractmethod
    def finished(self, state: Any) -> bool: ...

    @abstractmethod
    def policy(self, job: "Job", state: Any) -> Policy | None:
        """The best so far, for the user's own model."""

    def report(self, job: "Job", state: Any) -> None:
        """Say where a step has led, once that is safely kept."""
        return

    def is_milestone(self, state: Any) -> bool:
        """Whether this state is kept however soon it follows the last."""
        return False

    def stored(self, state: Any) -> Any:
        """The state, made of what a checkpoint can hold."""
        return state

    def restored(self, job: "Job", stored: Any) -> Any:
        """The inverse of `stored`; or None, to start afresh."""
        return stored


class Checkpoint(NamedTuple):
    calls: int
    seconds: float
    state: Any


@dataclass
class Job:
    """One call of `plan` or `learn`."""

    model: Any
    environment: Environment
    seed: int
    budget: Budget
    reporter: Reporter | None
    checkpointer: Checkpointer
    start: Policy | None = None  # a rule to start from
    prices: np.ndarray | None = None  # at which the model's metrics are charged for

    def __post_init__(self) -> None:
        self._started = self.environment.clock()
        self.resumed = False

    def run(self, solver: Solver) -> Any:
        """Step a solver to its last state, from a checkpoint if there is one."""
        earlier, due = self.checkpointer.resumed, 0.0
        if earlier and (state := solver.restored(self, earlier.state)) is not None:
            self.environment.calls, self.resumed = earlier.calls, True
            self._started -= earlier.seconds
        else:
            self.environment.calls = 0
            state = solver.init(self)
        while not solver.finished(state):
            self._require_timing(solver)
            state = solver.step(self, state)
            self._require_timing(solver)
            now = time.perf_counter()
            if now >= due or solver.finished(state) or solver.is_milestone(state):
                stored = solver.stored(state) if self.checkpointer.writes else None
                checkpoint = Checkpoint(self.environment.calls, self.seconds, stored)
                self.checkpointer.keep(checkpoint, solver.policy(self, state))
                writing = time.perf_counter() - now
                due = now + max(solver.interval, writing / _WRITING_SHARE * bool(solver.interval))
            solver.report(self, state)
        return state

    def but(self, **changes: Any) -> "Job":
        """The same job and clock, with other fields."""
        vars(job := copy(self)).update(changes)
        return job

    def within(self, share: float) -> "Job":
        """With only this share of what is left of the budget."""
        calls = self.environment.calls + share * self.calls_left
        calls = None if math.isinf(calls) else math.ceil(calls)
        return self.but(
            budget=Budget(calls=calls, seconds=self.seconds + share * max(self.seconds_left, 0))
        )

    def _require_timing(self, solver: Solver) -> None:
        if self.environment.timed and not solver.semi_markov:
            raise SteadyError(
                f"Steps of {self.environment.spec.name} have a `duration`, which the published "
                "methods do not allow for. Use the default method."
            )

    def finish(self, result: Any) -> None:
        """Save the result, if the job has a folder."""
        repeatable = isinstance(self.environment, Simulator) and self.budget.seconds is None
        self.checkpointer.finish(result, repeatable)

    @property
    def simulator(self) -> Simulator:
        assert isinstance(self.environment, Simulator)
        return self.environment

    @property
    def seconds(self) -> float:
        return self.environment.clock() - self._started

    @property
    def calls_left(self) -> float:
        return (self.budget.calls or math.inf) - self.environment.calls

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or math.inf) - self.seconds

    def seeds(self, *purpose: int) -> np.random.SeedSequence:
        """Randomness that depends only on the job's seed and on `purpose`."""
        return np.random.SeedSequence((self.seed, 1), spawn_key=purpose)

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(self.seeds(*purpose))

    def report(self, activity: str, value: float | None = None, **others: Any) -> None:
        if self.reporter is not None:
            others = {"samples": self.environment.calls} | others
            self.reporter(Progress(activity, value=value, **others))


@contextmanager
def start_job(
    model: Any,
    environment: Environment,
    method: Any,
    *,
    seed: int,
    budget: Budget,
    progress: Reporter | None,
    out: Folder | Out | None,
    workers: Any,
    start: Any,
    **settings: Any,
) -> Iterator[Job]:
    """A job with its workers and its folder. Whatever stops it carries its best policy."""
    require_count("seed", seed, least=0)
    with ExitStack() as stack:
        executor, checkpointer = stack.enter_context(worker_pool(workers)), Checkpointer()
        environment = stack.enter_context(managed(environment, executor, out is not None))
        start = Start.of(environment, start)
        if out is not None:
            out = out if isinstance(out, Out) else Out(Path(out))
            stack.enter_context(locked(out.folder))
            settings = plain(
                {"seed": seed, "budget": budget, "start": start and start.digest} | settings
            )
            checkpointer = FolderCheckpointer(out, model, method, environment, settings)
            environment.journal = checkpointer.journal  # type: ignore[attr-defined]
        try:
            yield Job(
                model, environment, seed, budget, progress, checkpointer, start and start.policy
            )
        except BaseException as error:
            checkpointer.explain(error)
            raise
