"""One measure for all entrants in a match: from a policy to its value and a standard error."""

from functools import cached_property

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from benchmarks.oracles import LostSalesChain, PerishableChain
from benchmarks.planning import simulated_lost_sales
from benchmarks.stopping import Option

# Up to this lead time, the chain of a policy is small enough to solve.
EXACT_LEAD_TIME = 4
EPISODES = 100


def perishable(life, policy):
    return PerishableChain(life, "lifo").value(policy), 0.0


def lost_sales(lead_time, policy):
    if lead_time <= EXACT_LEAD_TIME:
        return LostSalesChain(lead_time).value(policy), 0.0
    found = simulated_lost_sales(lead_time, policy, lanes=400, periods=300, warm_up=50)
    return found["value"], found["error"]


class MaxCall:
    """A fixed rule's value over many paths, plus the paired gain on that rule, with its error."""

    def __init__(self, assets):
        self.option = Option.max_call(assets, 100)

    @cached_property
    def yardstick(self):
        option = self.option
        rule = option.longstaff_schwartz(option.paths(100_000, 1000))
        value = np.mean([option.returns(rule, option.paths(250_000, 2000 + n)) for n in range(8)])
        paths = option.paths(100_000, 1001)
        return value, paths, option.returns(rule, paths)

    def __call__(self, policy):
        value, paths, returns = self.yardstick
        gains = self.option.returns(policy.act, paths) - returns
        return value + gains.mean(), gains.std() / np.sqrt(len(gains))


class Average:
    """A textbook model's average reward: its optimal rule's, plus the paired gain on that rule."""

    def __init__(self, model):
        self.model = model
        self.step, self.best = (jax.jit(jax.vmap(method)) for method in (model.step, model.best))
        self.rows = jax.jit(jax.vmap(lambda state: ravel_pytree(state)[0]))

    def rewards(self, act, lanes=500, periods=400, warm_up=100):
        keys = jax.random.split(jax.random.key(1000), (periods, lanes))
        states, totals = jax.vmap(self.model.reset)(keys[0]), np.zeros(lanes)
        for period, noise in enumerate(keys):
            states, rewards, *_ = self.step(noise, states, act(states))
            totals += np.asarray(rewards) * (period >= warm_up) / (periods - warm_up)
        return totals

    @cached_property
    def optimal(self):
        return self.rewards(self.best)

    def __call__(self, policy):
        gains = (
            self.rewards(lambda states: policy.act(np.asarray(self.rows(states)))) - self.optimal
        )
        return self.optimal.mean() + gains.mean(), gains.std() / np.sqrt(len(gains))


class Episodes:
    """The mean return on a model with Gymnasium's dynamics, whose features it observes."""

    def __init__(self, model):
        self.model = model
        self.step = jax.jit(jax.vmap(model.step))
        self.observe = jax.jit(jax.vmap(getattr(model, "features", lambda state: state)))

    def __call__(self, policy):
        keys = jax.random.split(jax.random.key(1000), EPISODES)
        states = jax.vmap(self.model.reset)(keys)
        returns, running = np.zeros(EPISODES), np.ones(EPISODES, bool)
        for _ in range(self.model.objective.max_steps):
            step = self.step(keys, states, policy.act(np.asarray(self.observe(states))))
            returns += np.where(running, step.reward, 0)
            running &= ~np.asarray(step.terminated)
            states = np.where(running[:, None], step.state, states)
            if not running.any():
                break
        return returns.mean(), returns.std() / np.sqrt(EPISODES)
