"""Fit a small network with `steadyrl.smd` and with Adam, each over a range of step sizes."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import steadyrl as sr

STEPS, BATCH, NOISE = 4000, 32, 0.1


def truth(x):
    return jnp.sin(3 * x[:, 0]) * x[:, 1]


first, rest = eqx.partition(
    eqx.nn.MLP(2, "scalar", 16, 2, jnp.tanh, key=jax.random.key(0)), eqx.is_array
)


def error(weights, x, y):
    return jnp.mean((jax.vmap(eqx.combine(weights, rest))(x) - y) ** 2)


@eqx.filter_jit
def fit(optimiser, state):
    """The squared error on fresh, noiseless points."""

    def step(carry, draws):
        (weights, state), x = carry, draws[:, :2]

        def loss(weights):
            return error(weights, x, truth(x) + NOISE * draws[:, 2])

        change, state = optimiser.update(jax.grad(loss)(weights), state, weights, value_fn=loss)
        return (optax.apply_updates(weights, change), state), None

    draws = jax.random.uniform(jax.random.key(1), (STEPS + 50, BATCH, 3), minval=-1)
    (weights, _), _ = jax.lax.scan(step, (first, state), draws[:STEPS])
    x = draws[STEPS:, :, :2].reshape(-1, 2)
    return error(weights, x, truth(x))


if __name__ == "__main__":
    # The step size is part of each state, so either optimiser is compiled only once.
    makers = {"SMD": sr.smd, "Adam": optax.inject_hyperparams(optax.adam)}
    optimisers = {name: make(1.0) for name, make in makers.items()}
    print(f"{'step size':>10}", *(f"{name:>10}" for name in makers))
    for size in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0):
        errors = (fit(optimisers[name], make(size).init(first)) for name, make in makers.items())
        print(f"{size:10g}", *(f"{found:10.2g}" for found in errors))
