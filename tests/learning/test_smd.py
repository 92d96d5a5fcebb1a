"""`smd` as an Optax optimiser."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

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


START = {"a": jnp.array([0.5, -1.0]), "b": jnp.array([1.7, 0.3])}


def coupled(params, weight=1.0):
    a, b = params["a"], params["b"]
    return weight * (jnp.sum((a * b - 1) ** 2) + jnp.sum(a) ** 2)


def descend(optimiser, loss, params, steps=30, gradient=None, **extra):
    """The last parameters and state. `loss` gives the gradient, and `extra` goes to `update`."""
    gradient = gradient or eqx.filter_grad(loss)
    extra = {"value_fn": loss} | extra

    @eqx.filter_jit
    def step(params, state):
        updates, state = optimiser.update(gradient(params), state, params, **extra)
        return eqx.apply_updates(params, updates), state

    state = optimiser.init(params)
    for _ in range(steps):
        params, state = step(params, state)
    return params, state


def by_hessian(loss, x):
    """The same descent of a real vector, with the whole Hessian written out."""
    optimiser = sr.smd(0.02)

    @jax.jit
    def step(x, state):
        product = jax.hessian(loss)(x).__matmul__
        updates, state = optimiser.update(jax.grad(loss)(x), state, curvature_fn=product)
        return x + updates, state

    state = optimiser.init(x)
    for _ in range(30):
        x, state = step(x, state)
    return x, state


def assert_same_descent(x, state, expected):
    np.testing.assert_allclose(x, expected[0], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(state.sensitivity, expected[1].sensitivity, rtol=1e-3, atol=1e-5)


def test_the_sensitivity_is_the_derivative_of_the_parameters_by_the_log_gain():
    """Near λ = 1 and without adaptation, but with the gradient's RMS held as it was."""
    x, unravel = ravel_pytree(START)
    optimiser, loss = sr.smd(0.01, 0, 0.9999), lambda x: coupled(unravel(x))
    states = [descend(optimiser, loss, x, steps)[1] for steps in range(1, 6)]

    def end(log_gain, x=x):
        for state in states:
            x -= jnp.exp(log_gain) * jax.grad(loss)(x) / jnp.sqrt(state.gradient_square)
        return x

    np.testing.assert_allclose(states[-1].sensitivity, jax.jacfwd(end)(np.log(0.01)), rtol=1e-3)


@pytest.mark.parametrize("value_fn", [coupled, jax.jit(coupled), lambda p, **k: coupled(p, **k)])
def test_extra_arguments_reach_the_loss(value_fn):
    x, unravel = ravel_pytree(START)
    params, state = descend(
        sr.smd(0.02), lambda p: coupled(p, 5.0), START, value_fn=value_fn, weight=5.0, value=0.0
    )
    expected = by_hessian(lambda x: coupled(unravel(x), 5.0), x)
    assert_same_descent(ravel_pytree(params)[0], state, expected)


def test_settings_may_be_injected_or_traced():
    x, unravel = ravel_pytree(START)
    params, state = descend(optax.inject_hyperparams(sr.smd)(gain=0.02), coupled, START)
    expected = by_hessian(lambda x: coupled(unravel(x)), x)
    assert_same_descent(ravel_pytree(params)[0], state.inner_state, expected)
    gains = jax.vmap(lambda gain: sr.smd(gain).init(x).gains[0])(jnp.array([0.01, 1.0]))
    np.testing.assert_allclose(gains, [0.01, 0.03])
    with pytest.raises(sr.SteadyError, match="decay"):
        optax.inject_hyperparams(sr.smd)(decay=2.0).init(x)


def test_a_partition_is_optimised_with_or_without_the_rest():
    parts = {"trained": sr.smd(0.02), "frozen": optax.set_to_zero()}
    optimiser, b = optax.partition(parts, {"a": "trained", "b": "frozen"}), START["b"]
    params, state = descend(optimiser, coupled, START, value_fn=lambda p: coupled(p | {"b": b}))
    expected = by_hessian(lambda a: coupled({"a": a, "b": b}), START["a"])
    assert_same_descent(params["a"], state.inner_states["trained"].inner_state, expected)

    best = np.linalg.lstsq(np.r_[np.diag(b), np.ones((1, 2))], [1, 1, 0])[0]
    np.testing.assert_allclose(descend(optimiser, coupled, START, 1000)[0]["a"], best, atol=1e-3)


def test_an_error_in_the_loss_is_not_hidden():
    with pytest.raises(KeyError):
        descend(sr.smd(), coupled, START, value_fn=lambda params: params["c"])


@pytest.mark.parametrize("convention", [jnp.conj, jnp.asarray])
def test_a_complex_parameter_is_two_real_ones(convention):
    def loss(z):
        return jnp.sum(jnp.abs(z**2 - (1 + 2j)) ** 2)

    start, optimiser = jnp.array([1 + 0.2j, -0.5 + 1j]), optax.inject_hyperparams(sr.smd)(0.02)
    z, state = descend(optimiser, loss, start, gradient=lambda z: convention(jax.grad(loss)(z)))
    expected = by_hessian(lambda x: loss(x[:2] + 1j * x[2:]), jnp.r_[start.real, start.imag])
    assert_same_descent(np.r_[z.real, z.imag], state.inner_state, expected)


def test_an_equinox_model_may_come_whole_or_filtered():
    def loss(model):
        return jnp.sum((model(jnp.ones(2)) - 1) ** 2)

    layers = [
        eqx.nn.MLP(2, 1, 3, 1, jnp.tanh, key=jax.random.key(0)),
        eqx.nn.Dropout(0.5, inference=True),
    ]
    model = eqx.nn.Sequential(layers)
    arrays, rest = eqx.partition(model, eqx.is_array)
    x, unravel = ravel_pytree(arrays)
    trained, state = descend(sr.smd(0.02), loss, model)
    expected = by_hessian(lambda x: loss(eqx.combine(unravel(x), rest)), x)
    assert_same_descent(ravel_pytree(eqx.filter(trained, eqx.is_array))[0], state, expected)

    whole = lambda arrays: loss(eqx.combine(arrays, rest))  # noqa: E731
    assert whole(descend(sr.smd(), whole, arrays, 300, value_fn=loss)[0]) < 1e-6
