import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from steadyrl.simulation.draws import poisson
from steadyrl.simulation.noise import as_key, draw_seeds
from steadyrl.simulation.tracing import Traced

SEEDS = draw_seeds(np.random.default_rng(0), 4096)


def both(function):
    """A function of a key under every seed: as a model runs it, and as JAX does."""
    traced, _ = Traced.of(lambda seed: function(as_key(seed)), SEEDS[0], seeded=True)
    return jax.vmap(traced)(SEEDS), jax.vmap(function)(as_key(SEEDS))


def test_draws_have_the_bits_that_jax_gives():
    def draws(key):
        first, second, third = jax.random.split(key, 3)
        return jax.random.bits(first, (2, 3)), jax.random.randint(second, (), 0, 9), third

    ours, theirs = both(lambda key: (*draws(key)[:2], jax.random.key_data(draws(key)[2])))
    assert all(map(np.array_equal, ours, theirs))


@pytest.mark.parametrize("mean", [0, 1e-7, 0.3, 5, 11.99, 12, 40, 1234.5, 1e6])
def test_a_poisson_count_is_the_quantile_of_its_bits(mean):
    even = np.linspace(0, 2**32 - 1, 200_001)
    bits = np.append(even, np.geomspace(10, 1e5, 50)).astype(np.uint32)
    counts, tails = np.asarray(poisson(bits, np.float32(mean))), (bits + 0.5) / 2**32
    slack = np.minimum(3.2e-5, 0.1 * tails + 1e-9)
    assert (stats.poisson.sf(counts, mean) <= tails + slack).all()
    assert (stats.poisson.sf(counts - 1, mean) >= tails - slack).all()


def test_poisson_draws_keep_their_joint_law():
    means = jnp.array([4.0, 4.0, 30.0])
    apart, slow = both(lambda key: jax.random.poisson(key, means))
    assert not np.array_equal(apart, slow)
    assert np.mean(apart, 0) == pytest.approx(means.tolist(), rel=0.03)
    assert np.corrcoef(apart.T) == pytest.approx(np.eye(3), abs=0.06)
    shared, _ = both(lambda key: jax.vmap(jax.random.poisson, (None, 0))(key, means))
    assert np.array_equal(shared[:, 0], shared[:, 1])


def test_draws_from_a_fixed_key_are_jaxs_own():
    assert np.array_equal(*both(lambda _: jax.random.poisson(jax.random.key(1), 5.0, (20,))))
