"""Textbook problems, each with `best`, a rule that theory shows to be optimal.

The defaults were chosen with these in view. benchmarks/theory.py has others.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, stats

import steadyrl as sr
from steadyrl.problems import MountainCar


def stock_cost(net, penalty):
    """1 for each unit held, and `penalty` for each unit owed."""
    return jnp.sum(net.clip(min=0) - penalty * net.clip(max=0))


def successes(key, trials, chances):
    return jax.random.bernoulli(key, chances, (trials, *np.shape(chances))).sum(0)


class Backorders(sr.Model):
    """One product, whose orders arrive overnight."""

    action_space = sr.Reals(0, 20)
    objective = sr.Average()

    def reset(self, key):
        return 10.0

    def step(self, key, stock, order):
        net = stock - jax.random.poisson(key, 5.0)
        return sr.Step(net + order.round(), -stock_cost(net, 9))

    def best(self, stock):
        return jnp.clip(14 - stock, 0, 20)


class Backlog(sr.Model):
    """One product, whose orders take eight periods."""

    num_actions = 13
    objective = sr.Average()

    def reset(self, key):
        return 3 * jnp.ones(8)

    def step(self, key, pipeline, order):
        net = pipeline[0] - successes(key, 10, 0.3)
        return sr.Step(jnp.hstack([net + pipeline[1], pipeline[2:], order]), -stock_cost(net, 19))

    def best(self, pipeline):
        level = stats.binom(9 * 10, 0.3).ppf(19 / 20)
        return (level - pipeline.sum()).clip(0, 12).astype(int)


class Triage(sr.Model):
    """One server and eight queues, at a load of 0.85. The cμ rule is optimal."""

    num_actions = 8
    objective = sr.Average()
    speeds = np.array([0.9, 0.35, 0.6, 0.25, 0.8, 0.5, 0.3, 0.7])
    urgency = np.array([1, 4, 0.5, 9, 4, 1.2, 0.4, 2.6])

    def reset(self, key):
        return jnp.zeros(8)

    def step(self, key, waiting, queue):
        arrived, done = jax.random.bernoulli(key, np.outer([0.85 / 8, 1], self.speeds))
        after = (waiting - done * jax.nn.one_hot(queue, 8)).clip(min=0) + arrived
        return sr.Step(after, -jnp.sum(self.urgency * waiting))

    def best(self, waiting):
        return jnp.where(waiting > 0, self.speeds * self.urgency, 0).argmax()


class Projects(sr.Model):
    """A bandit with six arms, each a chain of eight phases in no order (Gittins)."""

    num_actions = 6
    objective = sr.Discounted(0.95)

    def reset(self, key):
        return jax.random.choice(key, 8, (6,))

    def step(self, key, phases, arm):
        chances, payoff = (jnp.asarray(table)[arm, phases[arm]] for table in _arms())
        return sr.Step(phases.at[arm].set(jax.random.choice(key, 8, p=chances)), payoff)

    def best(self, phases):
        return jnp.take_along_axis(_gittins(), phases[:, None], 1).argmax()


@cache
def _arms():
    rng = np.random.default_rng(11)
    return rng.dirichlet([0.25] * 8, (6, 8)), rng.random((6, 8)) ** 3


@cache
def _gittins():
    """A phase's index is the least lump sum for which one would retire there."""
    (chances, payoffs), sums = _arms(), np.linspace(0, 20, 2001)
    values = np.zeros((6, 8, len(sums)))
    for _ in range(300):
        values = np.maximum(sums, payoffs[..., None] + 0.95 * chances @ values)
    return (values > sums).sum(-1)


class Products(sr.Model):
    """Ten products, each with a fixed cost of ordering (Scarf)."""

    action_space = sr.Integers(0, 20, shape=10)
    objective = sr.Average()
    chances = np.linspace(1.5, 4, 10) / 8

    def reset(self, key):
        return 5 * jnp.ones(10)

    def step(self, key, stock, orders):
        net = stock + orders - successes(key, 8, self.chances)
        return sr.Step(net, -stock_cost(net, 9) - 15 * jnp.count_nonzero(orders))

    def best(self, stock):
        points, levels = np.transpose([_s_and_s(chance) for chance in self.chances])
        return jnp.where(stock <= points, levels - stock, 0).clip(0, 20).astype(int)


@cache
def _s_and_s(chance):
    """By the cost of a cycle between two orders, over its length."""
    demand, visits = stats.binom(8, chance).pmf(np.arange(30)), []
    for below in range(30):
        reached = (below == 0) + sum(demand[k] * visits[below - k] for k in range(1, below + 1))
        visits.append(reached / (1 - demand[0]))

    def cost(point, level):
        net = level - np.add.outer(np.arange(level - point), np.arange(30))
        held = visits[: level - point]
        return (15 + held @ np.maximum(net, -9 * net) @ demand) / sum(held)

    return min(((s, t) for s in range(-4, 8) for t in range(s + 1, 20)), key=lambda p: cost(*p))


class Serial(sr.Model):
    """Four stages, of which the first meets the demand (Clark and Scarf)."""

    action_space = sr.Reals(0, 12, shape=4)
    objective = sr.Average()

    def reset(self, key):
        return {"held": 5 * jnp.ones(4), "coming": 5 * jnp.ones(4)}

    def step(self, key, state, orders):
        sent = orders.at[:3].min(state["held"][1:])
        demand = (5 + 1.6 * jax.random.normal(key)).clip(min=0)
        net = state["held"] - jnp.hstack([demand, sent[:3]])
        cost = stock_cost(net[0], 9) + jnp.sum(net[1:] * np.array([0.5, 0.25, 0.1]))
        return sr.Step({"held": net + state["coming"], "coming": sent}, -cost)

    def echelons(self, state, first, second, third, fourth):
        positions = (state["held"] + state["coming"]).cumsum()
        return (jnp.array([first, second, third, fourth]) - positions).clip(0, 12)

    def best(self, state):
        return self.echelons(state, 19.536, 30.961, 42.301, 53.573)


class Stores(sr.Model):
    """Fifty stores, whose orders take two periods."""

    action_space = sr.Reals(0, 15, shape=50)
    objective = sr.Average()
    sales = np.linspace(4, 7, 50)

    def reset(self, key):
        return 5 * jnp.ones((2, 50))

    def step(self, key, state, orders):
        net = state[0] - self.sales - self.sales / 4 * jax.random.normal(key, (50,))
        return sr.Step(jnp.stack([net + state[1], orders]), -stock_cost(net, 9))

    def best(self, state):
        levels = stats.norm(3 * self.sales, 3**0.5 * self.sales / 4).ppf(0.9)
        return (levels - state.sum(0)).clip(0, 15)


class Merton(sr.Model):
    """The shares of wealth to consume and to hold in stock, at a risk aversion of 3."""

    action_space = sr.Reals(np.array([0.01, 0]), np.array([0.2, 1]))
    objective = sr.Discounted(0.95)

    def reset(self, key):
        return 0.0

    def step(self, key, log_wealth, shares):
        consumed, risked = shares
        growth = (1 - risked) * 1.02 + risked * jnp.exp(0.05 + 0.18 * jax.random.normal(key))
        utility = -jnp.exp(-2 * log_wealth) / (2 * consumed**2)
        return sr.Step(log_wealth + jnp.log1p(-consumed) + jnp.log(growth), utility)

    def best(self, log_wealth):
        return jnp.array([0.037, 0.47])


class Buses(sr.Model):
    """Seven buses that wear at different rates. Each is best renewed at an age of its own."""

    action_space = sr.Choice(2, shape=7)
    objective = sr.Discounted(0.95)

    def reset(self, key):
        return 1.0 * jax.random.choice(key, 5, (7,))

    def step(self, key, ages, renewed):
        worn = (ages + jax.random.bernoulli(key, np.linspace(0.15, 0.5, 7))).clip(max=9)
        return sr.Step(worn * (1 - renewed), -jnp.where(renewed, 10, 0.15 * ages**2).sum())

    def best(self, ages):
        return jnp.int32(ages >= np.repeat([3, 4], [3, 4]))


class Regulator(sr.Model):
    """Twelve states and four controls, with linear dynamics and a quadratic cost (Riccati)."""

    action_space = sr.Reals(-3, 3, shape=4)
    objective = sr.Average()

    def reset(self, key):
        return jnp.zeros(12)

    def step(self, key, state, control):
        drift, inputs, _ = _plant()
        after = drift @ state + inputs @ control + 0.2 * jax.random.normal(key, (12,))
        return sr.Step(after, -jnp.sum(state**2) - jnp.sum(control**2) / 2)

    def best(self, state):
        return (-_plant()[2] @ state).clip(-3, 3)


@cache
def _plant():
    rng, effort = np.random.default_rng(0), np.eye(4) / 2
    drift, inputs = rng.normal(size=(12, 12)), 0.4 * rng.normal(size=(12, 4))
    drift *= 0.98 / max(abs(linalg.eigvals(drift)))
    weighted = inputs.T @ linalg.solve_discrete_are(drift, inputs, np.eye(12), effort)
    return drift, inputs, linalg.solve(effort + weighted @ inputs, weighted @ drift)


class Flights(sr.Model):
    """Price the last seats of five flights over 30 days (Gallego and van Ryzin)."""

    action_space = sr.Reals(0, 5, shape=5)
    objective = sr.FiniteHorizon(30)

    def reset(self, key):
        return jnp.arange(2.0, 7)

    def step(self, key, seats, fares):
        sales = jax.random.bernoulli(key, jnp.exp(-fares)) * jnp.sign(seats)
        return sr.Step(seats - sales, jnp.sum(fares * sales))

    def best(self, seats, time):
        values = [np.zeros(7)]  # by the days that follow, and the seats
        while len(values) < 30:
            values.append(values[-1] + np.append(0, np.exp(-1 - np.diff(values[-1]))))
        return 1 + jnp.asarray(np.diff(values, prepend=0))[29 - time, seats.astype(int)]


class Delayed(sr.Model):
    """Take 1 at once, or 5 after 300 steps."""

    objective: object = sr.Episodic(1000)
    num_actions = 2

    def reset(self, key):
        return {"time": 0.0, "waits": 0.0}

    def step(self, key, state, action):
        begins, ends = state["time"] == 0, state["time"] == 300
        waits = state["waits"] + begins * action
        reward = begins * (1 - waits) + 5 * ends * waits
        return sr.Step({"time": state["time"] + 1, "waits": waits}, reward, terminated=ends)

    def best(self, state):
        return 1


class SlowRepair(sr.Model):
    """Haste earns three times as much. Once in 100 steps it breaks the machine, for about 500."""

    num_actions = 2
    objective = sr.Average()

    def reset(self, key):
        return False

    def step(self, key, broken, haste):
        flips = jax.random.bernoulli(key, jnp.where(broken, 0.002, 0.01 * haste))
        return sr.Step(broken ^ flips, ~broken * (1.0 + 2 * haste))

    def best(self, broken):
        return 0


class CostlyCar(MountainCar):
    """Pushing costs a little, and only the far goal pays. It has no `best`."""

    def step(self, key, state, action):
        step = super().step(key, state, action)
        return step._replace(reward=100 * step.terminated - 0.1 * (action != 1))
