import numpy as np
import pytest
from approximation import oracle

from steadyrl.approximation.greedy import greedy_anchors
from steadyrl.approximation.weights import min_l1_weights
from steadyrl.errors import SteadyError


@pytest.mark.parametrize(("amplification", "count"), [(1.05, 8), (1.2, 4), (1.5, 2), (1, 50)])
def test_the_circle_needs_a_regular_polygon(amplification, count):
    """With K evenly spread anchors and their opposites, the amplification is 1 / cos(π / 2K)."""
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    chosen = greedy_anchors(np.column_stack([np.cos(angles), np.sin(angles)]), amplification)
    assert len(chosen) == count and chosen[0] == 0


def test_laziness_changes_no_choice():
    candidates = np.random.default_rng(0).normal(size=(3000, 4))
    chosen = greedy_anchors(candidates, 1.1, first=7)
    assert chosen[0] == 7
    for count in range(4, len(chosen)):
        norms = min_l1_weights(candidates[chosen[:count]], candidates).norm
        assert norms.max() > 1.1 and norms.argmax() == chosen[count]
    assert min_l1_weights(candidates[chosen], candidates).norm.max() <= 1.1


@pytest.mark.parametrize("kind", [oracle.lattice, oracle.collinear, oracle.flat])
@pytest.mark.parametrize("amplification", [1, 1.5])
def test_highs_confirms_the_amplification(kind, amplification):
    candidates = kind(np.random.default_rng(0), 30, 4)
    chosen = greedy_anchors(candidates * [1e8, 1, 1e-8, 1], amplification)
    assert len(set(chosen)) == len(chosen)
    worst = max(oracle.least_cost(candidates[chosen], candidate) for candidate in candidates)
    assert worst <= amplification + 1e-7


def test_the_farthest_from_the_span_goes_first():
    candidates = [[1, 0, 0], [1, 0.1, 0], [0, 0, 1], [0, 1, 1], [0, 0, 0]]
    assert greedy_anchors(candidates, 100).tolist() == [0, 3, 2]
    assert greedy_anchors(candidates, np.inf, first=4).tolist()[:2] == [4, 3]


def test_candidates_that_are_all_zero_need_nothing_more():
    assert greedy_anchors(np.zeros((3, 2)), 1).tolist() == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0.9,), "amplification is 0.9"), ((np.nan,), "is nan"), ((2, 3), "first anchor is 3")],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(SteadyError, match=message):
        greedy_anchors(np.eye(3), *arguments)
