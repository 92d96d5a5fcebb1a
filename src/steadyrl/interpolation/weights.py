"""Minimum-ℓ1 weights over all anchors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.linalg

from steadyrl.errors import SteadyError
from steadyrl.interpolation import simplex

LANES = 32


@dataclass(frozen=True)
class Weights:
    """Sparse weights: query q is `weights[q] @ anchors[indices[q]]`."""

    indices: np.ndarray
    weights: np.ndarray
    norm: np.ndarray
    in_span: np.ndarray


def in_blocks(solve: Callable, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve padded blocks of rows."""
    count = len(arrays[0])
    parts = []
    with jax.enable_x64():
        for start in range(0, count, LANES):
            rows = np.minimum(np.arange(start, start + LANES), count - 1)
            parts.append(solve(*(array[rows] for array in arrays)))
    indices, weights, done = (np.concatenate(part)[:count] for part in zip(*parts, strict=True))
    if not done.all():
        raise SteadyError("The ℓ1 solver did not converge. Rescale the features.")
    return indices, weights


_solve = jax.jit(jax.vmap(simplex.solve, (None, 0, 0, None, None)))


def min_l1_weights(anchors: Any, queries: Any, costs: Any = None) -> Weights:
    """Write each query as the combination of anchors with the least Σ cost·|weight|."""
    anchors, queries = np.asarray(anchors, float), np.asarray(queries, float)
    if callable(costs):
        with jax.enable_x64():
            costs = jax.vmap(costs)(queries)
    costs = np.asarray(1.0 if costs is None else costs, float)
    costs = np.broadcast_to(costs, (len(queries), len(anchors)))
    scale = np.abs(anchors).max(0)
    scale[scale == 0] = 1
    anchors, queries = anchors / scale, queries / scale
    _, values, axes = np.linalg.svd(anchors, full_matrices=False)
    axes = axes[values > 1e-11 * values[0]]
    columns, targets = anchors @ axes.T, queries @ axes.T
    in_span = np.abs(targets @ axes - queries).max(1) <= 1e-9 * np.abs(queries).max(1)
    indices, weights = np.zeros(targets.shape, int), np.zeros(targets.shape)
    if targets.size:
        basis = scipy.linalg.qr(columns.T, mode="r", pivoting=True)[1][: len(axes)].astype(int)
        inverse = np.linalg.inv(columns[basis].T)
        padding = ((0, -len(columns) % 64), (0, 0))
        columns = np.pad(columns, padding)
        costs = np.pad(costs, padding[::-1], constant_values=1)
        indices, weights = in_blocks(
            lambda c, q: _solve(columns, c, q, basis, inverse), costs, targets
        )
    weights[~in_span] = 0
    return Weights(indices, weights, np.where(in_span, np.abs(weights).sum(1), np.inf), in_span)
