import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from approximation import oracle
from approximation.oracle import combine, least_cost
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyrl.approximation import batches, simplex
from steadyrl.approximation.weights import min_l1_weights
from steadyrl.errors import SteadyError

KINDS = [oracle.gaussian, oracle.lattice, oracle.duplicated, oracle.collinear, oracle.flat]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(KINDS), st.integers(1, 32), st.integers(2, 4), st.booleans(), st.integers(0))
def test_agrees_with_highs(kind, count, features, charged, seed):
    rng = np.random.default_rng(seed)
    anchors = kind(rng, count, features)
    costs = rng.choice([0.1, 1, 2, 30], count) if charged else np.ones(count)
    inside = rng.integers(-2, 3, (3, count)) @ anchors
    queries = np.vstack([inside, anchors[-1], np.zeros(features), oracle.lattice(rng, 3, features)])

    found = min_l1_weights(anchors, queries, costs)

    expected = np.array([least_cost(anchors, query, costs) for query in queries])
    reachable = np.isfinite(expected)
    paid = (costs[found.indices] * np.abs(found.weights)).sum(axis=1)
    np.testing.assert_array_equal(found.in_span, reachable)
    np.testing.assert_allclose(paid[reachable], expected[reachable], rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(combine(found, anchors)[reachable], queries[reachable], atol=1e-9)
    np.testing.assert_allclose(found.norm[reachable], np.abs(found.weights[reachable]).sum(axis=1))
    assert np.isinf(found.norm[~reachable]).all() and not found.weights[~reachable].any()


@pytest.mark.parametrize("kind", [oracle.gaussian, oracle.lattice])
def test_agrees_with_highs_on_many_features(kind, rng):
    anchors, queries = oracle.affine(kind(rng, 200, 39)), oracle.affine(kind(rng, 6, 39))
    queries[0] = anchors[:3].mean(axis=0)
    expected = [least_cost(anchors, query) for query in queries]
    np.testing.assert_allclose(min_l1_weights(anchors, queries).norm, expected, rtol=1e-8)


@pytest.mark.parametrize("kind", [oracle.beliefs, oracle.jittered, oracle.clustered])
def test_convex_combinations_of_almost_dependent_anchors_have_norm_one(kind, rng):
    anchors = oracle.affine(kind(rng, 250, 6))
    queries = rng.choice(anchors, (2000, 2)).mean(axis=1)
    found = min_l1_weights(anchors, queries)
    np.testing.assert_allclose(found.norm, 1, rtol=1e-5)
    np.testing.assert_allclose(combine(found, anchors), queries, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_the_units_of_features_change_nothing(kind, rng):
    anchors = kind(rng, 30, 4)
    queries = np.vstack([rng.normal(size=(5, 30)) @ anchors, rng.normal(size=(5, 4))])
    units = np.array([1e8, 1e-8, 1, 1e-8])
    expected = [least_cost(anchors, query) for query in queries]
    found = min_l1_weights(anchors * units, queries * units)
    np.testing.assert_allclose(found.norm, expected, rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_scale_of_queries_and_costs_changes_nothing(scale, rng):
    anchors, queries = rng.normal(size=(30, 4)), rng.normal(size=(5, 4))
    expected = [scale * least_cost(anchors, query) for query in queries]
    found = min_l1_weights(anchors, scale * queries, np.full(30, scale))
    np.testing.assert_allclose(found.norm, expected, rtol=1e-8)


def test_costs_may_depend_on_the_query(rng):
    anchors, queries = rng.normal(size=(30, 3)), rng.normal(size=(1100, 3))
    table = 1 + ((anchors - queries[:, None]) ** 2).sum(axis=2)
    expected = [least_cost(anchors, queries[row], table[row]) for row in range(0, 1100, 99)]
    for costs in table, lambda query: 1 + jnp.sum((anchors - query) ** 2, axis=1):
        found = min_l1_weights(anchors, queries, costs)
        paid = (np.take_along_axis(table, found.indices, 1) * np.abs(found.weights)).sum(axis=1)
        np.testing.assert_allclose(paid[::99], expected, rtol=1e-8)


def test_a_feature_that_no_anchor_has_is_outside_the_span_however_small():
    found = min_l1_weights([[1, 0, 0], [0, 2, 0]], [[3, 1, 0], [3, 1, 1e-12]])
    np.testing.assert_allclose(found.norm, [3.5, np.inf])


@pytest.mark.parametrize("anchors", [np.zeros((0, 2)), np.zeros((3, 2))])
def test_anchors_that_span_nothing_reach_only_zero(anchors):
    assert min_l1_weights(anchors, [[0, 0], [0, 1]]).norm.tolist() == [0, np.inf]


def test_no_queries():
    found = min_l1_weights(np.eye(3), np.zeros((0, 3)))
    assert found.indices.shape == found.weights.shape == (0, 3)
    assert found.norm.shape == found.in_span.shape == (0,)


def test_leaves_the_precision_of_jax_alone():
    min_l1_weights(np.eye(2), np.ones((1, 2)))
    assert jnp.ones(1).dtype == np.float32


def test_the_pivot_limit_never_passes_for_convergence(rng, monkeypatch):
    monkeypatch.setattr(simplex, "MAX_PIVOTS_PER_FEATURE", 0.5)
    source = batches.solve_blocks.__wrapped__  # Compiled afresh, so that it sees the new limit.
    monkeypatch.setattr(batches, "solve_blocks", jax.jit(lambda *arguments: source(*arguments)))
    with pytest.raises(SteadyError, match="did not converge"):
        min_l1_weights(rng.normal(size=(30, 4)), rng.normal(size=(50, 4)))


SHARDED = """
import sys, numpy as np
from steadyrl.approximation import batches
from steadyrl.approximation.weights import min_l1_weights

used, solve_blocks = set(), batches.solve_blocks
def spy(*arguments):
    solution = solve_blocks(*arguments)
    used.update(solution.weights.devices())
    return solution
batches.solve_blocks = spy
points = np.load(sys.argv[1])
np.save(sys.argv[1], min_l1_weights(points[:30], points).weights)
assert len(used) == 2, used
"""


def test_several_devices_share_the_queries_and_change_nothing(rng, tmp_path):
    points, file = oracle.lattice(rng, 3000, 3), tmp_path / "points.npy"
    np.save(file, points)
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", SHARDED, file], env=os.environ | devices, check=True)
    np.testing.assert_array_equal(np.load(file), min_l1_weights(points[:30], points).weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [[1, 2]]), r"anchors have shape \(2,\)"),
        (([[1, 2]], [[1, 2, 3]]), r"queries have shape \(1, 3\).*\(count, 2\)"),
        (([[1, 2], [3]], [[1, 2]]), "anchors must be an array of real numbers"),
        (([[1, 2]], [["a", "b"]]), "queries must be an array of real numbers"),
        (([[1, 2]], [[1j, 2]]), "queries must be an array of real numbers"),
        (([[1, 2], [np.nan, 0]], [[1, 2]]), "Row 1 of the anchors"),
        (([[1, 2]], [[np.inf, 2]]), "Row 0 of the queries"),
        ((np.ones((2**20 + 1, 1)), [[1]]), "at most 1,048,576"),
        ((np.eye(2), [[1, 2]], [1, 2, 3]), r"costs have shape \(3,\)"),
        ((np.eye(2), [[1, 2]], [1, 0]), "cost 0.0"),
        ((np.eye(2), [[1, 2]], [[1, np.nan]]), "cost nan"),
        ((np.eye(2), [[1, 2]], lambda query: -query), "cost -2.0"),
        ((np.eye(2), [[1, 2]], jnp.sum), r"returned shape \(\)"),
        ((np.eye(2), [[1, 2]], np.exp), "jax.numpy"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(SteadyError, match=message):
        min_l1_weights(*arguments)


def test_costs_may_span_nine_orders_of_magnitude(rng):
    anchors, costs = rng.normal(size=(30, 4)), np.r_[1e-9, np.ones(29)]
    queries = np.vstack([anchors, rng.normal(size=(500, 4))])
    found = min_l1_weights(anchors, queries, costs)
    paid = (costs[found.indices] * np.abs(found.weights)).sum(axis=1)
    expected = [least_cost(anchors, query, costs) for query in queries[::50]]
    np.testing.assert_allclose(paid[::50], expected, rtol=1e-5)
