"""Small problems with known answers, in JAX and in plain Python."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr
from examples.shop import DEMANDS, Shop


class ListedShop(Shop):
    def outcomes(self, state, action):
        return self.period(jnp, state, action, jnp.arange(len(DEMANDS))), DEMANDS


class PythonShop(sr.NumpyModel):
    penalty, num_actions, objective = 4.0, 11, sr.Average()

    def reset(self, rng):
        return {"stock": 0, "coming": 0}

    def step(self, rng, state, action):
        return Shop.period(self, np, state, action, rng.poisson(5))


RATES, HOURS, COSTS = np.array([9.0, 8, 5, 1]), np.array([1.0, 2, 10]), np.array([0.0, 5, 8])


class Press(sr.Model):
    """Run a wearing press, patch it, or overhaul it, which is cheap but takes long."""

    objective: object = sr.Average()
    num_actions = 3

    def reset(self, key):
        return 0

    def starts(self):
        return np.array([0]), np.array([1.0])

    def step(self, key, wear, action):
        return self.period(jnp, wear, action, jax.random.uniform(key) < 0.3)

    def period(self, xp, wear, action, wears):
        worn = xp.minimum(wear + wears, 3)
        after = xp.where(action == 0, worn, xp.where(action == 1, xp.maximum(wear - 1, 0), 0))
        reward = (action == 0) * xp.asarray(RATES)[wear] - xp.asarray(COSTS)[action]
        hours = xp.asarray(HOURS)[action]
        return sr.Step(after, reward, duration=hours, metrics={"down": (action > 0) * hours})


class ListedPress(Press):
    def outcomes(self, wear, action):
        return self.period(jnp, wear, action, jnp.array([0, 1])), jnp.array([0.7, 0.3])


class PythonPress(sr.NumpyModel):
    num_actions, objective = 3, sr.Average()

    def reset(self, rng):
        return 0

    def step(self, rng, wear, action):
        return Press.period(self, np, wear, action, rng.random() < 0.3)


def press_value(actions, discount=1.0):
    """From no wear: per hour, or discounted by the hour."""
    chain, rewards, hours = np.zeros((4, 4)), np.zeros(4), HOURS[list(actions)]
    for (wear, action), (wears, chance) in itertools.product(
        enumerate(actions), [(0, 0.7), (1, 0.3)]
    ):
        step = Press.period(None, np, wear, action, wears)
        chain[wear, step.state] += chance
        rewards[wear] = step.reward
    if discount < 1:
        return np.linalg.solve(np.eye(4) - discount ** hours[:, None] * chain, rewards)[0]
    shares = np.linalg.matrix_power((chain + np.eye(4)) / 2, 4096)[0]
    return shares @ rewards / (shares @ hours)


def press_optimum(discount=1.0):
    return max(press_value(plan, discount) for plan in itertools.product(range(3), repeat=4))
