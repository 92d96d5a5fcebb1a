"""`smd` as an Optax optimiser."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import steadyrl as sr

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(512, 4)) * [0.1, 1, 3, 10]
TARGETS = INPUTS @ RNG.normal(size=4) + 2 + 0.1 * RNG.normal(size=512)
BATCHES = RNG.integers(512, size=(3000, 16))
BEST = np.linalg.lstsq(np.c_[INPUTS, np.ones(512)], TARGETS)[1][0] / 512


def fit(optimiser, scale=1.0):
    """The excess squared error of an ill-conditioned regression, and the last state."""

    def error(line, rows):
        predicted = jnp.asarray(INPUTS)[rows] @ line["slopes"] + line["offset"]
        return jnp.mean((predicted - jnp.asarray(TARGETS)[rows]) ** 2)

    def step(carry, rows):
        line, state = carry

        def loss(line):
            return scale * error(line, rows)

        change, state = optimiser.update(jax.grad(loss)(line), state, line, value_fn=loss, spare=0)
        return (optax.apply_updates(line, change), state), None

    @jax.jit
    def run():
        line = {"slopes": jnp.zeros(4), "offset": jnp.zeros(())}
        line, state = jax.lax.scan(step, (line, optimiser.init(line)), BATCHES)[0]
        return error(line, np.arange(512)) / BEST - 1, state

    return run()


@pytest.mark.parametrize(("gain", "scale"), [(1e-6, 1e-6), (10.0, 1e6)])
def test_it_reaches_least_squares_from_any_gain_and_scale(gain, scale):
    assert fit(optax.chain(sr.smd(gain)), scale)[0] < 0.1


def test_without_adaptation_a_wrong_gain_stays_wrong():
    excess, state = fit(sr.smd(1e-6, meta_gain=0))
    assert excess > 100
    np.testing.assert_allclose(state.gains, 1e-6)


def test_negative_curvature_and_zero_gradients_stay_finite():
    optimiser = sr.smd()

    def loss(x):
        return jnp.cos(50 * x[0]) + 0 * x[1]

    def step(_, carry):
        change, state = optimiser.update(
            jax.grad(loss)(carry[0]), carry[1], carry[0], value_fn=loss
        )
        return carry[0] + change, state

    x = jnp.array([1e-4, 1.0])
    x, state = jax.lax.fori_loop(0, 20_000, step, (x, optimiser.init(x)))
    assert all(np.isfinite(leaf).all() for leaf in state)
    assert loss(x) < -0.99
    assert x[1] == 1


def test_it_asks_for_the_loss():
    optimiser = sr.smd()
    with pytest.raises(sr.SteadyError, match="value_fn"):
        optimiser.update(np.ones(2), optimiser.init(np.ones(2)), np.ones(2))
