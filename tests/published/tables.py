"""Small tabular problems, and exact answers for them."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import linprog

import steadyrl as sr

STATES, ACTIONS = 6, 2


class Table(sr.Model):
    """Starts in state 0. With `coins`, a reward is 1 with the listed chance and otherwise 0."""

    objective: object
    transitions: np.ndarray  # state, action, next state
    rewards: np.ndarray
    basis: np.ndarray  # stage, state, action, feature
    coins: bool = False

    num_actions = ACTIONS

    def reset(self, key):
        return jnp.array(0)

    def step(self, key, state, action):
        move, coin = jax.random.uniform(key, (2,))
        after = (jnp.cumsum(jnp.asarray(self.transitions)[state, action])[:-1] <= move).sum()
        reward = jnp.asarray(self.rewards)[state, action]
        return sr.Step(after, coin < reward if self.coins else reward)

    def action_features(self, observations, time):
        return self.basis[time, observations]


def every_pair(stage):
    return np.divmod(np.arange(STATES * ACTIONS), ACTIONS)


def one_hot(stages=1):
    return np.tile(np.eye(STATES * ACTIONS).reshape(STATES, ACTIONS, -1), (stages, 1, 1, 1))


def certain_moves(rng):
    """Deterministic transitions, so that one sample of each pair is the exact backup."""
    return np.eye(STATES)[rng.integers(STATES, size=(STATES, ACTIONS))]


def optimal_q(transitions, rewards, stages, discount=1.0):
    tables = [rewards]
    while len(tables) < stages:
        tables.insert(0, rewards + discount * transitions @ tables[0].max(1))
    return np.array(tables)


def value_of(policy, transitions, rewards, stages):
    states, values = np.arange(STATES), np.zeros(STATES)
    for time in reversed(range(stages)):
        values = (rewards + transitions @ values)[states, policy.act(states, time)]
    return values


def approximation_error(vectors, values):
    """The least maximum error of any linear function, by linear programming."""
    vectors, values = vectors.reshape(values.size, -1), values.ravel()
    ones = np.ones((values.size, 1))
    constraints = np.block([[vectors, -ones], [-vectors, -ones]])
    costs = np.append(np.zeros(vectors.shape[1]), 1)
    return linprog(costs, constraints, np.append(values, -values), bounds=(None, None)).fun


def quick_plan(model, method, **options):
    return sr.plan(model, method, evaluation_steps=1, **options)
