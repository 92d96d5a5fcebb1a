"""A group of runs as plain data, which can go to a checkpoint or to another process."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..simulation.simulator import SimulatedLanes, Simulator
from .driver import Runs
from .training import Group, Training


def is_portable(training: Training) -> bool:
    """Whether episodes in progress can be frozen. An outside environment's cannot."""
    return isinstance(training.world, Simulator)


def freeze(training: Training, group: Group) -> Group:
    """The group with its learner and episodes as lists of data. A finished one needs neither."""
    going = group.blocks < training.blocks
    kept = going, going and is_portable(training)
    parts = (
        [_frozen(leaf) for leaf in jax.tree.leaves(part)] if keep else None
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


def _frozen(leaf: Any) -> Any:
    match leaf:
        case SimulatedLanes():
            return [_frozen(part) for part in (leaf.states, leaf.restart_seeds, leaf.rng)]
        case np.random.Generator():
            return leaf.bit_generator.state
    return np.array(leaf)


def _thawed(fresh: Any, data: Any) -> Any:
    match fresh:
        case SimulatedLanes():
            parts = map(_thawed, (fresh.states, fresh.restart_seeds, fresh.rng), data)
            fresh.states, fresh.restart_seeds, fresh.rng = parts
            return fresh
        case np.random.Generator():
            fresh.bit_generator.state = data
            return fresh
        case jax.Array():
            return jax.device_put(data)
    return np.array(data)
