"""The one loop of learning: groups of runs go forward a chunk at a time, and take snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ..arrays import select, take
from ..errors import SteadyError
from ..networks.factored import distribution_over
from ..networks.memory import Memory
from ..simulation.compiled import CompiledSimulator
from ..simulation.environment import Environment
from .compiled import CompiledDriver
from .driver import Driver, Fault, Runs
from .exact import ExactEvaluator
from .history import GAIN_PERCENTILES, Snapshot, marks
from .host import HostDriver
from .learner import Diagnostics, Learner, PeriodicLearner
from .policy import LearnedPolicy
from .task import Task

# The default learner keeps 10,000 rows of them, several times over.
_MOST_FEATURES = 10_000


class LearningError(SteadyError):
    """Learning stopped at `step` of `run`. `policy` is that run's last good policy."""

    def __init__(self, message: str, run: int, step: int, policy: LearnedPolicy) -> None:
        super().__init__(message)
        self.run, self.step, self.policy = run, step, policy


@dataclass(frozen=True, eq=False)
class Group:
    """Some runs between two chunks: all that is needed to go on. Arrays have runs first."""

    numbers: Sequence[int]
    runs: Runs
    blocks: int  # done so far
    tally: np.ndarray  # since the last snapshot
    networks: Any  # the arrays of each run's last finite network
    diverged: np.ndarray
    history: tuple[Snapshot, ...] = ()


class Training:
    """A learner, a problem and a number of steps. It holds no state of any run."""

    def __init__(self, environment: Environment, learner: Learner, steps: int, runs: int) -> None:
        self.environment, spec = environment, environment.spec
        features = environment.observer.features(environment.first_observation()).shape[1]
        if features > _MOST_FEATURES:
            raise SteadyError(
                f"{spec.name} has {features:,} features, and `learn` takes at most "
                f"{_MOST_FEATURES:,}. Sum the observation up in a method `features`."
            )
        memory = Memory() if learner.remembers and spec.hidden_state else None
        self.task = task = Task(spec.objective, distribution_over(spec), features, memory)
        self.driver: Driver = (
            CompiledDriver(environment, learner, task, runs)
            if isinstance(environment, CompiledSimulator)
            else HostDriver(environment, learner, task)
        )
        self.chain = None if memory else ExactEvaluator.of(environment)
        self.blocks = max(steps // self.driver.block_steps, 1)
        self.marks = marks(self.blocks, self.driver.block_steps)
        self._period = learner.period if isinstance(learner, PeriodicLearner) else 0

    def start(self, seed: int, numbers: Sequence[int]) -> Group:
        runs, count = self.driver.start(seed, numbers), len(numbers)
        networks = take(self.driver.read(runs).networks, slice(count))
        return Group(numbers, runs, 0, np.zeros((count, 2)), networks, np.zeros(count, bool))

    def advance(self, group: Group, until: int | None = None) -> Group:
        """Run one chunk, of about a second at most, and not past block `until`."""
        driver, start, real = self.driver, group.blocks, slice(len(group.numbers))
        stop = min(next(m for m in self.marks if m > start), start + driver.chunk)
        stop = min(stop, until or stop)
        if self._period:
            stop = min(stop, start - start % self._period + self._period)
        try:
            runs, tally = driver.advance(group.runs, start, stop)
        except Fault as fault:
            raise self._explain(group, fault) from fault.__cause__
        if self._period and stop % self._period == 0:
            runs = driver.conclude(runs)
        networks, diagnostics = take(driver.read(runs), real)
        diverged = group.diverged | ~_finite(networks)
        networks = select(diverged, group.networks, networks)
        group = Group(
            group.numbers, runs, stop, group.tally + tally[real], networks, diverged, group.history
        )
        if stop not in self.marks:
            return group
        history = (*group.history, self._snapshot(group, diagnostics))
        return replace(group, tally=np.zeros_like(group.tally), history=history)

    def policies(self, group: Group) -> list[LearnedPolicy]:
        return [self.policy(group, place) for place in range(len(group.numbers))]

    def policy(self, group: Group, place: int) -> LearnedPolicy:
        network = self.driver.network(take(group.networks, place))
        observer, task = self.environment.observer, self.task
        return LearnedPolicy(observer, network, task.distribution, task.features, task.memory)

    def _snapshot(self, group: Group, found: Diagnostics) -> Snapshot:
        if chain := self.chain:
            values = [chain.value(chain.probabilities(p.network)) for p in self.policies(group)]
        else:
            totals, counts = group.tally.T
            earlier = group.history[-1].values if group.history else np.nan
            values = np.where(counts > 0, totals / np.maximum(counts, 1), earlier)
        return Snapshot(
            group.blocks * self.driver.block_steps,
            np.where(group.diverged, np.nan, values),
            group.diverged,
            _percentiles(found.gains),
            _percentiles(found.critic_gains),
            found.iterations,
            None if found.estimates is None else found.estimates.astype(np.int64) * self._period,
        )

    def _explain(self, group: Group, fault: Fault) -> LearningError:
        run = group.numbers[fault.run]
        message = (
            f"Learning on {self.environment.spec.name} stopped at step {fault.step:,} of run "
            f"{run}: {fault.problem}. Mend the model. The error's `policy` is the last good one, "
            f"from step {group.blocks * self.driver.block_steps:,}."
        )
        return LearningError(message, run, fault.step, self.policies(group)[fault.run])


def _finite(networks: Any) -> np.ndarray:
    leaves = jax.tree.leaves(networks)
    return np.all([np.isfinite(leaf).reshape(len(leaf), -1).all(1) for leaf in leaves], 0)


def _percentiles(gains: np.ndarray | None) -> np.ndarray | None:
    return None if gains is None else np.percentile(gains, GAIN_PERCENTILES, 1, method="nearest").T
