"""Value a put that may be exercised on ten dates in a year, beside a binomial tree."""

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr

SPOT, STRIKE, RATE, VOLATILITY, DATES = 36.0, 40.0, 0.06, 0.2, 10


class Put(sr.Model):
    num_actions = 2
    action_values = ("hold", "exercise")
    objective = sr.FiniteHorizon(DATES + 1, np.exp(-RATE / DATES))

    def reset(self, key):
        return SPOT

    def step(self, key, price, exercises):
        growth = (RATE - VOLATILITY**2 / 2) / DATES + VOLATILITY * jax.random.normal(
            key
        ) / DATES**0.5
        return sr.Step(price * jnp.exp(growth), exercises * (STRIKE - price), exercises == 1)


def by_tree(steps=2000):
    up, values = np.exp(VOLATILITY / steps**0.5), np.zeros(steps + 2)
    chance = (np.exp(RATE / steps) - 1 / up) / (up - 1 / up)
    for step in range(steps, -1, -1):
        values = np.exp(-RATE / steps) * (chance * values[1:] + (1 - chance) * values[:-1])
        if step % (steps // DATES) == 0:
            values = np.maximum(values, STRIKE - SPOT * up ** np.arange(-step, step + 1, 2))
    return values[0]


print("planned:", sr.plan(Put()).value)
print(f"by a tree: {by_tree():.4f}")
