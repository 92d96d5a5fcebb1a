import numpy as np
import pytest

from steadyrl.approximation import ridge
from steadyrl.approximation.ridge import Ridge


def by_least_squares(terms, weights, targets, penalty):
    """The ridge as extra rows."""
    rows = np.vstack([np.sqrt(weights)[:, None] * terms, np.sqrt(penalty) * np.eye(5)[1:]])
    return np.linalg.lstsq(rows, np.append(np.sqrt(weights) * targets, np.zeros(4)))[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_chosen_ridge_is_the_best_at_leaving_each_point_out(seed):
    rng = np.random.default_rng(seed)
    terms = np.column_stack([np.ones(12), 1 + rng.normal(size=(12, 4))])
    targets = terms @ rng.normal(size=5) + seed * rng.normal(size=12)
    found = Ridge.of(terms, rng.uniform(0.2, 1, 12))

    def error(penalty):
        fits = [
            by_least_squares(terms, found.weights * w, targets, penalty) for w in 1 - np.eye(12)
        ]
        return found.weights @ ((terms * fits).sum(1) - targets) ** 2

    best = min(ridge._CHOICES * found.unit, key=error)
    wanted = by_least_squares(terms, found.weights, targets, best)
    assert found.validated(targets) == pytest.approx(wanted)
