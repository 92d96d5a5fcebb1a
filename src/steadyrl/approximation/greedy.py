"""Greedy choice of anchors, as in section 4 of Zanette et al. (2019)."""

import numpy as np
from numpy.typing import ArrayLike

from .. import xla
from ..errors import SteadyError
from .span import RANK_TOLERANCE, Span, as_points, spanning_order
from .weights import min_l1_weights

# Norms are accurate to this share, so one that is no further above the target has met it.
NORM_TOLERANCE = 1e-8
# Stale norms are solved again this many at a time: fewer would cost about as much.
REFRESHED = 256


@xla.preferring_cpu()
def greedy_anchors(candidates: ArrayLike, amplification: float, first: int = 0) -> np.ndarray:
    """Choose anchors on which every candidate has weights of norm at most `amplification`.

    Starting from `first`, adds the candidate of largest norm until the target is met. A candidate
    outside the span has an infinite norm; among those, the one farthest from the span goes first.

    Args:
        candidates: Shape (n, d).
        amplification: The target C, at least 1.
        first: The index of the first anchor.

    Returns:
        Indices into `candidates`, in the order chosen.

    >>> sr.greedy_anchors([[1, 0], [0, 1], [0.5, 0.5]], amplification=1).tolist()
    [0, 1]
    """
    candidates = as_points(candidates, "candidates")
    if not amplification >= 1:
        raise SteadyError(
            f"The amplification is {amplification}, but an anchor has norm 1. Give 1 or more."
        )
    if not 0 <= first < len(candidates):
        raise SteadyError(
            f"The first anchor is {first}, of {len(candidates)} candidates. Give the index of one."
        )
    span = Span(candidates)
    points = span.coordinates(candidates)
    chosen = _spanning_from(first, candidates / span.scales, span.rank)
    target = amplification * (1 + NORM_TOLERANCE)

    # Norms only fall as anchors are added, so a stale one is an upper bound.
    bounds, fresh = np.full(len(points), np.inf), np.zeros(len(points), bool)
    bounds[chosen] = 1
    while bounds[worst := int(bounds.argmax())] > target:
        if fresh[worst]:
            chosen.append(worst)
            bounds[worst], fresh[:] = 1, False
        else:
            stale = np.flatnonzero(~fresh & (bounds > target))
            if len(stale) > REFRESHED and np.isfinite(bounds[worst]):
                stale = stale[np.argpartition(bounds[stale], -REFRESHED)[-REFRESHED:]]
            bounds[stale], fresh[stale] = min_l1_weights(points[chosen], points[stale]).norm, True
    return np.array(chosen)


def _spanning_from(first: int, points: np.ndarray, rank: int) -> list[int]:
    """`first`, then the point farthest from the span of those before, until they span all."""
    length = np.linalg.norm(points[first])
    if length > RANK_TOLERANCE:
        direction = points[first] / length
        points, rank = points - np.outer(points @ direction, direction), rank - 1
    return [first, *spanning_order(points)[:rank].tolist()] if rank else [first]
