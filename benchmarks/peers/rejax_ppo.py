"""rejax's PPO, compiled whole: on gymnax's environments, and on lost sales."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces
from rejax import PPO

from .entrant import enter, offer
from .inventory import MEAN_DEMAND, ORDERS, QUANTILES, Inventory

# rejax's own configuration for both environments. It normalises Acrobot's observations.
CONTROL = {
    "num_envs": 5,
    "num_steps": 100,
    "num_epochs": 5,
    "num_minibatches": 5,
    "learning_rate": 7.5e-4,
    "max_grad_norm": 0.5,
    "agent_kwargs": {"activation": "tanh"},
}
INVENTORY = {
    "num_envs": 128,
    "num_steps": 64,
    "num_epochs": 4,
    "num_minibatches": 16,
    "learning_rate": lambda updates: 3e-3 / (1 + updates / 2000),
    "max_grad_norm": 0.5,
    "gamma": 0.95,
    "gae_lambda": 0.9,
    "agent_kwargs": {"activation": "tanh", "hidden_layer_sizes": (32, 32)},
}


class LostSales(environment.Environment):
    """It never ends. Observations and rewards are brought near zero mean and unit size."""

    def __init__(self, lead_time):
        self.inventory, self.lead_time = Inventory(lead_time), lead_time

    def get_obs(self, state):
        return 2 * (state / MEAN_DEMAND - 1)

    def reset_env(self, key, params):
        state = jnp.zeros(self.lead_time, int)
        return self.get_obs(state), state

    def step_env(self, key, state, action, params):
        demand = (jax.random.uniform(key) > QUANTILES).sum()
        state, reward = self.inventory.period(state, action, demand)
        return self.get_obs(state), state, (reward / MEAN_DEMAND + 1) / 2, False, {}

    def action_space(self, params):
        return spaces.Discrete(ORDERS)

    def observation_space(self, params):
        return spaces.Box(-jnp.inf, jnp.inf, (self.lead_time,))


def likeliest(agent, state, observations):
    if agent.normalize_observations:
        observations = agent.normalize_obs(state.obs_rms_state, observations)
    return agent.actor.apply(state.actor_ts.params, observations, method="_action_dist").mode()


def train(agent, seed, every, choose):
    iterations = max(every // agent.iteration_size, 1)
    choose = jax.jit(choose)

    @jax.jit
    def advance(state):
        return jax.lax.fori_loop(0, iterations, lambda _, s: agent.train_iteration(s), state)

    def act(state, observations, _):
        return np.asarray(choose(state, observations))

    # Weak types would change in the first call, which would then be compiled a second time.
    state = jax.tree.map(np.asarray, jax.jit(agent.init_state)(jax.random.PRNGKey(seed)))
    state = jax.device_put(state)
    while True:
        state = advance(state)
        offer(partial(act, state), int(state.global_step))


def control(seed, environment, every):
    agent = PPO.create(env=environment, normalize_observations="Acrobot" in environment, **CONTROL)
    train(agent, seed, every, partial(likeliest, agent))


def lost_sales(seed, lead_time):
    env = LostSales(lead_time)
    agent = PPO.create(env=env, **INVENTORY)

    def order(state, stocks):
        return env.inventory.permitted(stocks, likeliest(agent, state, env.get_obs(stocks)))

    train(agent, seed, 0, order)


def solve(problem, seed, **settings):
    (lost_sales if problem == "lost-sales" else control)(seed, **settings)


if __name__ == "__main__":
    enter(solve)
