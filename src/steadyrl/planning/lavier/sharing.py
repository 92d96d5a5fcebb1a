"""Large batches of weights, shared among workers."""

from dataclasses import astuple

import numpy as np

from ... import xla
from ...approximation.local import LocalInterpolator
from ...approximation.weights import Weights
from ...parallel import Executor

# Each worker compiles the solver first. That pays only in a batch of this many nominal seconds.
_SHARED_SECONDS = 5.0


def shared_weights(
    interpolator: LocalInterpolator, queries: np.ndarray, cost: float, workers: Executor
) -> Weights:
    """The weights of queries that each `cost` so many seconds. An accelerator keeps them all."""
    small = cost * len(queries) < _SHARED_SECONDS
    if small or not workers.remote or not xla.on_cpu():
        return interpolator.weights(queries)
    parts = workers.map(interpolator.weights, np.array_split(queries, workers.count))
    return Weights(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))
