"""Choosing points that fill the gaps between others."""

import numpy as np
from scipy.spatial import KDTree

from .scaling import Points

# Points are chosen in this many batches; only points of the same batch may crowd each other.
_BATCHES = 8
# Distances are worked out in blocks of about this many, which fit a CPU's cache.
_BLOCK = 1 << 18
# A tree beats comparing all pairs in up to this many dimensions, from this many points.
_TREE_DIMENSIONS, _TREE_POINTS = 4, 256


def nearest(points: Points, queries: Points) -> tuple[np.ndarray, np.ndarray]:
    """The index of the point nearest to each query, and its squared distance."""
    if 0 < points.shape[1] <= _TREE_DIMENSIONS and len(points) >= _TREE_POINTS:
        found = np.asarray(KDTree(points).query(queries)[1])
    else:
        halves = (points**2).sum(1) / 2
        blocks = np.array_split(queries, 1 + len(points) * len(queries) // _BLOCK)
        found = np.concatenate([(block @ points.T - halves).argmax(1) for block in blocks])
    return found, ((queries - points[found]) ** 2).sum(1)


def spread(candidates: Points, taken: Points, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` candidates, each drawn by its squared distance from those taken so far."""
    gaps = nearest(taken, candidates)[1] if len(taken) else np.ones(len(candidates))
    chosen = [np.arange(0)]
    for size in np.diff(np.linspace(0, count, _BATCHES + 1).astype(int)):
        batch = weighted_sample(np.where(gaps > 1e-12, gaps, 0), size, rng)
        if len(batch):
            chosen.append(batch)
            gaps = np.minimum(gaps, nearest(candidates[batch], candidates)[1])
    return np.concatenate(chosen)


def weighted_sample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` different indices, drawn by weight."""
    possible = np.flatnonzero(weights)
    return possible[np.argsort(rng.exponential(size=len(possible)) / weights[possible])[:count]]


def sample_rows(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else rows[rng.choice(len(rows), most, replace=False)]
