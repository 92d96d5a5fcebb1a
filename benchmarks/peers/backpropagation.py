"""Adam on the gradient of a rollout's cost, taken through the simulator."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from benchmarks import textbook

from .entrant import enter, offer

# For each model: the hidden units, episodes, first rate and updates.
SETTINGS = {"Serial": (32, 32, 0.01, 4000), "Stores": (32, 16, 0.003, 6000)}
# Episodes go on from one update to the next. The gradient passes through so many steps.
TICKS, OFFERS = 32, 10
# Stocks are near this, give or take the second.
USUAL, SPREAD = 5.0, 4.0


def network(weights, states, space):
    """Two rectified layers and a linear path around them."""
    inputs = (states - USUAL) / SPREAD
    inputs = jnp.column_stack([inputs, jnp.ones(len(inputs))])
    first, second, last, direct = weights
    outputs = jax.nn.relu(jax.nn.relu(inputs @ first) @ second) @ last + inputs @ direct
    return np.max(space.high) * jax.nn.sigmoid(outputs - 0.5)


def solve(problem, seed):
    model, (hidden, episodes, rate, updates) = getattr(textbook, problem)(), SETTINGS[problem]
    state, unravel = ravel_pytree(model.reset(jax.random.key(seed)))
    space, rng, inputs = model.action_space, np.random.default_rng(seed), len(state) + 1
    shapes = (inputs, hidden), (hidden, hidden), (hidden, space.size), (inputs, space.size)
    weights = [
        np.float32(spread / shape[0] ** 0.5 * rng.standard_normal(shape))
        for spread, shape in zip((1, 1, 0.01, 0), shapes, strict=True)
    ]
    adam = optax.chain(
        optax.clip_by_global_norm(1), optax.adam(optax.linear_schedule(rate, 0, updates))
    )

    def step(key, state, action):
        after, reward, *_ = model.step(key, unravel(state), action)
        return ravel_pytree(after)[0], reward

    def cost(weights, states, key):
        states, rewards = jax.lax.scan(
            lambda states, keys: jax.vmap(step)(keys, states, network(weights, states, space)),
            states,
            jax.random.split(key, (TICKS, episodes)),
        )
        return -rewards.mean(), states

    def update(number, carry):
        weights, moments, states, key = carry
        key, later = jax.random.split(key)
        slopes, states = jax.grad(cost, has_aux=True)(weights, states, key)
        change, moments = adam.update(slopes, moments)
        restarts = (np.arange(episodes) + number) % jnp.minimum(1 + number // 20, 8) == 0
        states = jnp.where(restarts[:, None], state, states)
        return optax.apply_updates(weights, change), moments, states, later

    advance = jax.jit(lambda start, stop, carry: jax.lax.fori_loop(start, stop, update, carry))
    first = weights, adam.init(weights), np.tile(state, (episodes, 1)), jax.random.key(seed)
    carry, chunk = jax.device_put(first), updates // OFFERS
    for stop in range(chunk, updates + 1, chunk):
        carry = jax.block_until_ready(advance(stop - chunk, stop, carry))
        offer(
            lambda states, _, now=carry[0]: np.asarray(network(now, states, space)),
            stop * TICKS * episodes,
            last=stop == updates,
        )


if __name__ == "__main__":
    enter(solve)
