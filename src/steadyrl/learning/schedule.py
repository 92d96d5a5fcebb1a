"""Learning as a solver: every group of runs goes to its end, a chunk at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import take
from ..jobs.job import Job, Solver
from ..networks.pilot import Scales
from ..networks.policy import NetworkPolicy
from .runners import Runner, resumed
from .training import Group


class Groups(NamedTuple):
    """Those that have started. Finished ones are frozen."""

    scales: Scales  # kept, since a pilot in an outside environment may not repeat itself
    finished: Sequence[Group] = ()
    active: Sequence[Group] = ()


@dataclass(frozen=True)
class Learning(Solver):
    runner: Runner
    runs: int

    interval = 2.0

    @property
    def semi_markov(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.runner.training.learner.semi_markov

    def init(self, job: Job) -> Groups:
        return Groups(self.runner.training.scales)

    def step(self, job: Job, state: Groups) -> Groups:
        runner, training = self.runner, self.runner.training
        size, started = training.driver.group_size, _count((*state.finished, *state.active))
        firsts = range(started, self.runs, size)[: max(runner.size - len(state.active), 0)]
        advanced = runner.advance(
            [*state.active, *(range(self.runs)[at : at + size] for at in firsts)]
        )
        ended = [runner.freeze(group) for group in advanced if group.blocks == training.blocks]
        active = [group for group in advanced if group.blocks < training.blocks]
        return Groups(state.scales, [*state.finished, *ended], active)

    def finished(self, state: Groups) -> bool:
        return _count(state.finished) == self.runs

    def report(self, job: Job, state: Groups) -> None:
        training, groups = self.runner.training, [*state.finished, *state.active]
        done = sum(len(group.numbers) * group.blocks for group in groups)
        value = groups[-1].history[-1].mean if groups[-1].history else np.nan
        samples, fraction = done * training.driver.block_steps, done / (self.runs * training.blocks)
        job.report(
            "learning", None if np.isnan(value) else value, samples=samples, fraction=fraction
        )

    def policy(self, job: Job, state: Groups) -> NetworkPolicy:
        groups = in_order([*state.finished, *state.active])
        places = [(group, run) for group in groups for run in range(len(group.numbers))]
        group, run = places[best_run(groups)]
        return self.runner.training.policy(take(group.learned, run))

    def stored(self, state: Groups) -> Groups:
        return state._replace(active=[self.runner.freeze(group) for group in state.active])

    def restored(self, job: Job, stored: Groups) -> Groups:
        return stored._replace(active=resumed(self.runner, stored.active))


def best_run(groups: Sequence[Group]) -> int:
    """That of highest value, among those that have not diverged if there are any."""
    values = [g.history[-1].values if g.history else [np.nan] * len(g.numbers) for g in groups]
    diverged = np.concatenate([group.diverged for group in groups])
    return int(np.lexsort((np.nan_to_num(np.concatenate(values), nan=-np.inf), ~diverged))[-1])


def in_order(groups: Sequence[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: group.numbers[0])


def _count(groups: Sequence[Group]) -> int:
    return sum(len(group.numbers) for group in groups)
