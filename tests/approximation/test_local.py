import pickle

import jax
import numpy as np
import pytest
from approximation import oracle
from approximation.oracle import affine, combine, least_cost

from steadyrl.approximation.local import LocalInterpolator, LocalSettings
from steadyrl.approximation.weights import Weights
from steadyrl.errors import SteadyError

KINDS = [oracle.gaussian, oracle.lattice, oracle.beliefs, oracle.jittered, oracle.clustered]


def sample(kind, count, features, queries):
    """Distinct points and queries, standardised; half of the queries lie midway between points."""
    rng = np.random.default_rng(0)
    points = np.unique(kind(rng, count, features), axis=0)
    midpoints = rng.choice(points, (queries // 2, 2)).mean(axis=1)
    asked = np.vstack([midpoints, kind(rng, queries // 2, features)])
    centre, scale = points.mean(axis=0), points.std(axis=0) * features**0.5
    return (points - centre) / scale, (asked - centre) / scale


def weights(points, queries, locality=1.0):
    indices, found = LocalInterpolator.of(points, LocalSettings(locality)).weights(queries)
    return Weights(indices, found, abs(found).sum(1), True)


def paid_and_least(points, queries, locality=1.0):
    found = weights(points, queries, locality)
    costs = 1 + locality * ((points - queries[:, None]) ** 2).sum(axis=2)
    paid = (np.take_along_axis(costs, found.indices, 1) * np.abs(found.weights)).sum(axis=1)
    least = [least_cost(affine(points), *pair) for pair in zip(affine(queries), costs, strict=True)]
    return paid, np.array(least)


@pytest.mark.parametrize("kind", [oracle.gaussian, oracle.lattice])
@pytest.mark.parametrize(("count", "features"), [(24, 1), (5, 2), (24, 2), (56, 6), (100, 40)])
@pytest.mark.parametrize("locality", [0.0, 1.0])
def test_is_exact_when_all_points_are_candidates(kind, count, features, locality):
    paid, least = paid_and_least(*sample(kind, count, features, 8), locality)
    np.testing.assert_allclose(paid, least, rtol=1e-6)


@pytest.mark.parametrize(("features", "loss"), [(2, 0.01), (6, 0.1)])
def test_candidates_lose_little_against_all_points(features, loss):
    paid, least = paid_and_least(*sample(oracle.gaussian, 1000, features, 30))
    assert np.mean(paid / least) < 1 + loss


def test_a_line_is_interpolated_between_neighbours():
    points = np.linspace(-2, 2, 5000)
    queries = np.random.default_rng(0).uniform(-2, 2, 500)
    values = np.cos(np.arange(5000))
    found = weights(points[:, None], queries[:, None], locality=100)
    np.testing.assert_allclose(
        combine(found, values[:, None])[:, 0], np.interp(queries, points, values), atol=1e-8
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("count", "features", "asked"),
    [(1500, 2, 4000), (1500, 6, 4000), (60, 16, 200), (1500, 33, 32)],
)
def test_weights_reproduce_queries_near_and_far(kind, count, features, asked):
    points, queries = sample(kind, count, features, asked)
    queries[:15] *= 10.0 ** np.arange(15)[:, None]
    found = weights(points, queries)
    missed = np.abs(combine(found, affine(points)) - affine(queries)).max(axis=1)
    assert (missed < 1e-10 * found.norm).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_point_gets_its_weight_from_where_it_lies(kind):
    """Points that almost coincide cost the same, to within the second tolerance."""
    points, _ = sample(kind, 1500, 6, 10)
    found = weights(points, points)
    distances = ((points[found.indices] - points[:, None]) ** 2).sum(axis=2)
    np.testing.assert_allclose(((1 + distances) * abs(found.weights)).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "features"), [(1500, 6), (60, 16)])
def test_a_query_does_not_depend_on_its_company(kind, count, features):
    points, queries = sample(kind, count, features, 2500)
    together = weights(points, queries)
    for rows in np.random.default_rng(1).permutation(2500), slice(77, 300), [5], [2499]:
        apart = weights(points, queries[rows])
        np.testing.assert_array_equal(apart.indices, together.indices[rows])
        np.testing.assert_array_equal(apart.weights, together.weights[rows])


def test_new_points_and_query_counts_compile_nothing(caplog):
    points, queries = sample(oracle.gaussian, 4096, 2, 3000)
    weights(points[:10], queries[:1])
    with jax.log_compiles():
        weights(points, queries, locality=3)
        jax.jit(lambda: 0)()
    assert "lambda" in caplog.text and "solve_blocks" not in caplog.text


def test_survives_pickling():
    points, queries = sample(oracle.gaussian, 100, 2, 20)
    interpolator = LocalInterpolator.of(points, LocalSettings(locality=0.01))
    before = interpolator.weights(queries)
    copy = pickle.loads(pickle.dumps(interpolator))
    np.testing.assert_equal(copy.weights(queries), before)


def test_no_features():
    found = weights(np.zeros((1, 0)), np.zeros((3, 0)))
    assert found.indices.tolist() == [[0]] * 3 and found.weights.tolist() == [[1]] * 3


def test_no_queries():
    assert weights(np.eye(3, 2), np.zeros((0, 2))).weights.shape == (0, 3)


def test_bad_input_is_named():
    for points in np.eye(2), np.outer(range(5), [1, 2]), np.zeros((0, 2)):
        with pytest.raises(SteadyError, match="do not span"):
            LocalInterpolator.of(points, LocalSettings())
