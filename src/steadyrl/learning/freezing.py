"""A group of runs as plain data, which can go to a checkpoint or to another process."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..simulation.simulator import Simulator
from .driver import Runs
from .training import Group, Training


def is_portable(training: Training) -> bool:
    """Whether episodes in progress can be frozen. An outside environment's cannot."""
    return isinstance(training.environment, Simulator)


def freeze(training: Training, group: Group) -> Group:
    """The group with its learner and episodes as lists of data. A finished one needs neither."""
    going = group.blocks < training.blocks
    kept = going, going and is_portable(training)
    parts = (
        [np.array(leaf) for leaf in jax.tree.leaves(part)] if keep else None
        for part, keep in zip(group.runs, kept, strict=True)
    )
    return replace(group, numbers=tuple(group.numbers), runs=Runs(*parts))


def thaw(training: Training, seed: int, group: Group) -> Group:
    """The inverse of `freeze`. Episodes that could not be frozen start anew, with new noise."""
    seed += 0 if is_portable(training) else group.blocks
    parts = []
    for fresh, data in zip(training.driver.start(seed, group.numbers), group.runs, strict=True):
        leaves, structure = jax.tree.flatten(fresh)
        parts.append(fresh if data is None else structure.unflatten(map(_thawed, leaves, data)))
    return replace(group, runs=Runs(*parts))


def _thawed(fresh: Any, data: np.ndarray) -> Any:
    return jax.device_put(data) if isinstance(fresh, jax.Array) else np.array(data)
