"""Takes every group of runs to its end, with checkpoints on the way."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..jobs.progress import Progress, Reporter
from ..simulation.evaluation import Estimate
from ..storage.checkpoints import Checkpointer
from .policy import LearnedPolicy
from .runners import Runner, resumed
from .training import Group, Training

# Checkpoints are at least this many seconds apart, and take at most this share of the time.
_INTERVAL, _SHARE = 2.0, 0.03


class Checkpoint(NamedTuple):
    """A checkpoint of learning. Its groups are frozen."""

    seconds: float = 0.0
    finished: Sequence[Group] = ()
    active: Sequence[Group] = ()
    value: Estimate | None = None  # of the chosen policy, once that is measured


def train(
    runner: Runner, runs: int, earlier: Checkpoint, checkpointer: Checkpointer, report: Reporter
) -> list[Group]:
    """All groups, finished and in order. Only this thread reports."""
    training, began, due = runner.training, time.perf_counter() - earlier.seconds, 0.0
    size, block_steps = training.driver.group_size, training.driver.block_steps
    finished, active = list(earlier.finished), resumed(runner, earlier.active)
    started = sum(len(group.numbers) for group in (*finished, *active))
    waiting = (range(runs)[at : at + size] for at in range(started, runs, size))
    blocks = _blocks(finished)
    while underway := [*active, *islice(waiting, max(runner.size - len(active), 0))]:
        advanced = runner.advance(underway)
        active = [group for group in advanced if group.blocks < training.blocks]
        ended = [runner.freeze(group) for group in advanced if group.blocks == training.blocks]
        finished, blocks = finished + ended, blocks + _blocks(ended)
        if (now := time.perf_counter()) >= due:
            frozen = [runner.freeze(group) for group in active if checkpointer.resumable]
            checkpointer.keep(
                Checkpoint(now - began, finished, frozen), best(training, finished + active)
            )
            due = now + max(_INTERVAL, (time.perf_counter() - now) / _SHARE)
        done = blocks + _blocks(active)
        value = advanced[0].history[-1].mean if advanced[0].history else np.nan
        known = None if np.isnan(value) else value
        report(Progress("learning", done * block_steps, done / (runs * training.blocks), known))
    return sorted(finished, key=lambda group: group.numbers[0])


def best(training: Training, groups: Sequence[Group]) -> LearnedPolicy:
    """The policy of the run that stands highest."""
    values = [
        g.history[-1].values if g.history else np.full(len(g.numbers), np.nan) for g in groups
    ]
    place = highest(np.concatenate(values), np.concatenate([g.diverged for g in groups]))
    group, run = [(group, run) for group in groups for run in range(len(group.numbers))][place]
    return training.policy(group, run)


def highest(values: np.ndarray, diverged: np.ndarray) -> int:
    """The run of highest value among those that have not diverged, if there are any."""
    return int(np.lexsort((np.nan_to_num(values, nan=-np.inf), ~diverged))[-1])


def _blocks(groups: Sequence[Group]) -> int:
    return sum(len(group.numbers) * group.blocks for group in groups)
