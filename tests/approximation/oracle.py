"""HiGHS's answer to the same linear programs, and awkward points to ask it about."""

import numpy as np
from scipy.optimize import linprog


def least_cost(anchors, query, costs=1.0):
    """The least Σ cost·|θ| with θ @ anchors = query, or infinity where there is no such θ."""
    result = linprog(
        np.tile(np.broadcast_to(costs, len(anchors)), 2),
        A_eq=np.hstack([anchors.T, -anchors.T]),
        b_eq=query,
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    assert result.status in (0, 2), result.message
    return result.fun if result.status == 0 else np.inf


def combine(found, anchors):
    """The queries that the weights stand for."""
    return np.einsum("nm,nmd->nd", found.weights, anchors[found.indices])


def affine(points):
    return np.column_stack([np.ones(len(points)), points])


def gaussian(rng, count, features):
    return rng.normal(size=(count, features))


def lattice(rng, count, features):
    return rng.integers(-2, 3, (count, features)).astype(float)


def duplicated(rng, count, features):
    return rng.choice(gaussian(rng, count // 3 + 1, features), count)


def collinear(rng, count, features):
    return duplicated(rng, count, features) * rng.choice([-2, -1, 0, 0.5, 1], (count, 1))


def flat(rng, count, features):
    return lattice(rng, count, features - 1) @ lattice(rng, features - 1, features)


def beliefs(rng, count, features):
    """Points of a probability simplex, most within a hair of one of its faces."""
    return rng.dirichlet(np.full(features + 1, 0.05), count)[:, 1:]


def jittered(rng, count, features):
    """A lattice with the rounding error of float32."""
    return lattice(rng, count, features) + 1e-7 * gaussian(rng, count, features)


def clustered(rng, count, features):
    """Clusters of every width down to 1e-9."""
    widths = 10.0 ** rng.integers(-9, 0, (count, 1))
    return rng.integers(0, 2, (count, features)) + widths * gaussian(rng, count, features)
