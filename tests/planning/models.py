"""Small models with known answers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr


class Table(sr.Model):
    """A finite MDP given by its arrays. The column after the last state is termination."""

    chances: Any
    rewards: Any
    objective: Any

    @property
    def num_actions(self):
        return self.rewards.shape[1]

    def reset(self, key):
        return 0

    def step(self, key, state, action):
        row = jnp.asarray(self.chances)[state, action]
        after = jax.random.choice(key, len(row), p=row)
        return sr.Step(after, jnp.asarray(self.rewards)[state, action], after == len(self.rewards))


class Listed(Table):
    def outcomes(self, state, action):
        after = jnp.arange(self.chances.shape[2])
        step = sr.Step(after, self.rewards[state, action], after == len(self.rewards))
        return step, self.chances[state, action]


def random_tables(seed, states=5, actions=3, ending=0.0):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(states), (states, actions))
    ends = ending * rng.random((states, actions, 1))
    return np.dstack([chances * (1 - ends), ends]), rng.normal(size=(states, actions))


def cycle(rewards):
    """Tables of a chain that goes round its states in turn."""
    count = len(rewards)
    return np.eye(count + 1)[np.roll(np.arange(count), -1)][:, None], np.array(rewards, float)[
        :, None
    ]


class Regulator(sr.Model):
    """Keep a noisy point near zero with a push of −1, 0 or 1, in any units."""

    unit: Any = 1.0
    money: Any = 1.0
    objective: Any = sr.Discounted(0.8)
    num_actions = 3

    def reset(self, key):
        return jnp.array([2.0 * self.unit])

    def step(self, key, state, action):
        place = state[0] / self.unit
        after = place + (action - 1) + 0.5 * jax.random.normal(key)
        cost = place**2 + 0.5 * abs(action - 1)
        return sr.Step(state.at[0].set(after * self.unit), -cost * self.money)


def regulator_values(policy=None, observe=lambda places: places[:, None]):
    """The regulator's action values on a fine grid, under a policy or the best one."""
    places = np.linspace(-6, 6, 241)
    pushes = np.array([-1, 0, 1])
    flow = np.exp(-2 * (places - (places[:, None] + pushes)[..., None]) ** 2)
    flow /= flow.sum(2, keepdims=True)
    actions = None if policy is None else policy.act(observe(places))
    values = np.zeros(len(places))
    for _ in range(150):
        q = -(places[:, None] ** 2) - 0.5 * abs(pushes) + 0.8 * flow @ values
        values = q.max(1) if policy is None else q[np.arange(len(places)), actions]
    return values[160]  # at the start, 2
