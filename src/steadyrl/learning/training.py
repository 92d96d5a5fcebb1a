"""The one loop of learning: groups of runs go forward a chunk at a time, and take snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from ..arrays import select, take
from ..errors import SteadyError
from ..networks.experience import Collector, Interface
from ..networks.pilot import Scales
from ..networks.policy import NetworkPolicy
from ..simulation.compiled import CompiledSimulator
from ..simulation.environment import Environment
from .compiled import CompiledDriver
from .driver import Fault, Runs
from .exact import ExactEvaluator
from .history import GAIN_PERCENTILES, Snapshot, marks
from .host import HostDriver
from .learner import Diagnostics, Learner, PeriodicLearner
from .stream import Sampler

# The default learner keeps up to 40,000 rows of them, twice over.
_MOST_FEATURES = 10_000
# Before this share of a run, episodes are cut so soon that they may earn more than any policy can.
_SETTLED_SHARE = 0.1


class LearningError(SteadyError):
    """Learning stopped at `step` of `run`. `policy` is that run's last good policy.

    >>> class Broken(sr.NumpyModel):
    ...     num_actions, objective = 2, sr.Average()
    ...     def reset(self, rng):
    ...         return 0
    ...     def step(self, rng, time, action):
    ...         return sr.Step(time + 1, np.inf if time == 9 else action)
    >>> try:
    ...     sr.learn(Broken(), sr.OlPomdp(), steps=100)
    ... except sr.LearningError as error:
    ...     print(error.step)
    10
    """

    def __init__(self, message: str, run: int, step: int, policy: NetworkPolicy) -> None:
        super().__init__(message)
        self.run, self.step, self.policy = run, step, policy


@dataclass(frozen=True, eq=False)
class Group:
    """Some runs between two chunks: all that is needed to go on. Arrays have runs first."""

    numbers: Sequence[int]
    runs: Runs
    blocks: int  # done so far
    tally: np.ndarray  # since the last snapshot
    learned: Any  # by each run, when that was last finite
    diverged: np.ndarray
    best: tuple[np.ndarray, Any]  # each run's highest snapshot, and what it had learned by then
    history: tuple[Snapshot, ...] = ()


class Training:
    """A learner, a problem and a number of steps. It holds no state of any run."""

    def __init__(
        self,
        environment: Environment,
        learner: Learner,
        steps: int,
        runs: int,
        scales: Scales | None = None,
    ) -> None:
        self.environment, self.learner = environment, learner
        interface = interface_of(environment, learner)
        self.scales = scales or learner.prepare(environment, interface, steps, 0, None)
        compiled, lanes = isinstance(environment, CompiledSimulator), learner.lanes(steps)
        env, lanes = (environment.traced, lanes) if compiled else environment.open(lanes)  # type: ignore[attr-defined]
        sampler = Sampler(Collector(env, environment.observer, interface), lanes)
        given = sampler, learner, self.scales, steps
        self.driver = driver = CompiledDriver(*given, runs) if compiled else HostDriver(*given)
        self.chain = None if interface.memory else ExactEvaluator.of(environment)
        self.blocks, self.marks = driver.blocks, marks(driver.blocks, driver.block_steps)
        self._period = learner.period if isinstance(learner, PeriodicLearner) else 0

    def start(self, seed: int, numbers: Sequence[int]) -> Group:
        runs, count = self.driver.start(seed, numbers), len(numbers)
        learned, first = take(self.driver.read(runs)[0], slice(count)), self.driver.first_block
        tally, diverged, best = np.zeros((count, 2)), np.zeros(count, bool), np.full(count, -np.inf)
        return Group(numbers, runs, first, tally, learned, diverged, (best, learned))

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
        learned, diagnostics = take(driver.read(runs), real)
        diverged = group.diverged | ~_finite(learned)
        learned = select(diverged, group.learned, learned)
        tally = group.tally + tally[real]
        group = replace(
            group, runs=runs, blocks=stop, tally=tally, learned=learned, diverged=diverged
        )
        if stop not in self.marks:
            return group
        snapshot, best = self._snapshot(group, diagnostics), group.best
        if self.learner.keeps_best and stop >= _SETTLED_SHARE * self.blocks:
            best = select(snapshot.values > best[0], (snapshot.values, learned), best)
        return replace(
            group, tally=np.zeros_like(tally), best=best, history=(*group.history, snapshot)
        )

    def policies(self, group: Group) -> list[NetworkPolicy]:
        return [self.policy(take(group.learned, place)) for place in range(len(group.numbers))]

    def policy(self, learned: Any) -> NetworkPolicy:
        """From what one run has learned."""
        return self.learner.policy(self.environment.observer, self.driver.interface, learned)

    def _snapshot(self, group: Group, found: Diagnostics) -> Snapshot:
        if chain := self.chain:
            values = [chain.value(p.probabilities_in(chain.view)) for p in self.policies(group)]
        else:
            totals, counts = group.tally.T
            earlier = group.history[-1].values if group.history else np.nan
            values = np.where(counts > 0, totals / np.maximum(counts, 1e-300), earlier)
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


def interface_of(environment: Environment, learner: Learner) -> Interface:
    spec = environment.spec
    features = environment.observer.features(environment.first_observation()).shape[1]
    if features > _MOST_FEATURES:
        raise SteadyError(
            f"{spec.name} has {features:,} features, and `learn` takes at most "
            f"{_MOST_FEATURES:,}. Sum the observation up in a method `features`."
        )
    return learner.interface(spec, features)


def _finite(learned: Any) -> np.ndarray:
    leaves = jax.tree.leaves(learned)
    return np.all([np.isfinite(leaf).all(tuple(range(1, leaf.ndim))) for leaf in leaves], 0)


def _percentiles(gains: Any) -> np.ndarray | None:
    if gains is None:
        return None
    return np.percentile(
        np.column_stack(jax.tree.leaves(gains)), GAIN_PERCENTILES, 1, method="nearest"
    ).T
