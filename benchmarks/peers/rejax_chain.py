"""rejax's PPO on a textbook supply chain, whose actions are real."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces
from jax.flatten_util import ravel_pytree
from rejax import PPO

from benchmarks import textbook

from .entrant import enter
from .rejax_ppo import INVENTORY, likeliest, train

# Stocks are near this, give or take the second. A run's cost is cut off at so many times the least.
USUAL, SPREAD, WORST = 5.0, 4.0, 20
LEAST_COST = {"Serial": 15, "Stores": 200}
# Episodes are cut here, so that a bad first policy cannot run far.
LENGTH = 128


class Chain(environment.Environment):
    """Observations, actions and rewards are brought near zero mean and unit size."""

    def __init__(self, name):
        self.model, self.unit = getattr(textbook, name)(), LEAST_COST[name]
        self.first, self.unravel = ravel_pytree(self.model.reset(jax.random.key(0)))

    def get_obs(self, stocks):
        return (stocks - USUAL) / SPREAD

    def orders(self, action):
        return (USUAL + SPREAD / 2 * action).clip(0, np.max(self.model.action_space.high))

    def reset_env(self, key, params):
        return self.get_obs(self.first), (self.first, 0)

    def step_env(self, key, state, action, params):
        after, reward, *_ = self.model.step(key, self.unravel(state[0]), self.orders(action))
        stocks, age = ravel_pytree(after)[0], state[1] + 1
        reward = (1 + reward / self.unit).clip(min=-WORST) / 4
        return self.get_obs(stocks), (stocks, age), reward, age >= LENGTH, {}

    def action_space(self, params):
        return spaces.Box(-5.0, 5.0, self.model.action_space.shape)

    def observation_space(self, params):
        return spaces.Box(-jnp.inf, jnp.inf, self.first.shape)


def solve(problem, seed):
    env = Chain(problem)
    agent = PPO.create(env=env, **INVENTORY, ent_coef=0.0)
    train(agent, seed, 0, lambda at, stocks: env.orders(likeliest(agent, at, env.get_obs(stocks))))


if __name__ == "__main__":
    enter(solve)
