"""The loop that runs a policy in a world."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..policy import Policy, View
from .environment import Lanes, Which


class Tick(NamedTuple):
    """One step of the lanes that were still running."""

    which: Which
    view: View
    actions: np.ndarray
    rewards: np.ndarray


def roll(
    lanes: Lanes,
    policy: Policy,
    rng: np.random.Generator | None = None,
    *,
    restart: bool = False,
    start: int = 0,
) -> Iterator[Tick]:
    """Step until every episode has ended, or for ever if ended episodes `restart`.

    The caller stops at its own limit. `rng` makes a stochastic policy sample, and `start` is the
    stage of the first step.
    """
    which = np.arange(lanes.size)
    memory = policy.initial_memory(lanes.size)
    time = start
    while len(which):
        view = lanes.view(which)
        actions, memory = policy.decide(view, memory, time, rng)
        rewards, terminated, truncated = lanes.step(which, actions)
        ended = terminated | truncated
        yield Tick(which, view, actions, rewards)
        time += 1
        if not restart:
            which, memory = which[~ended], memory[~ended]
        elif ended.any():
            lanes.restart(which[ended])
            memory = np.where(ended[:, None], policy.initial_memory(1), memory)


def random_actions(allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the allowed actions in each row, all equally likely."""
    return (allowed + rng.random(allowed.shape)).argmax(1)
