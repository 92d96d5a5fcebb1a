"""The default planner on problems with 6 to 13 features, beside a tuned rule of thumb.

    python -m benchmarks.wide [NAME ...] [--seeds 0 1 2]

Each model has only `reset`, `step` and perhaps `allowed`. Its `rule` is the one that a practitioner
would try first, at the best of its `settings`.
"""

import argparse
import time
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp

import steadyrl as sr


class DualSourcing(sr.Model):
    """Order up to 4 units that take 8 periods, and up to 3 that come at once for 20 more each."""

    num_actions = 20
    objective = sr.Average()
    settings = tuple(product([3, 4], range(15, 21)))

    def reset(self, key):
        return jnp.zeros(8)

    def step(self, key, state, action):
        rushed, regular = jnp.divmod(action, 5)
        net = state[0] + rushed - jax.random.randint(key, (), 0, 5)
        cost = 20 * rushed + 5 * jnp.maximum(net, 0) + 95 * jnp.maximum(-net, 0)
        return sr.Step(jnp.append(state[1:], regular).at[0].add(net), -cost)

    def rule(self, near, far, state):
        """Dual index."""
        rushed = jnp.clip(near - state[0], 0, 3)
        return (5 * rushed + jnp.clip(far - state.sum() - rushed, 0, 4)).astype(int)


class Lots(sr.Model):
    """One machine makes 3 units of one of 8 products, or idles. Unmet demand is lost."""

    num_actions = 9
    objective = sr.Average()
    settings = tuple(product([2, 3, 4, 5, 6, 8, 10]))

    def reset(self, key):
        return jnp.zeros(8)

    def step(self, key, stock, action):
        stock += 3 * (jnp.arange(8) == action)
        wanted = jax.random.uniform(key, (8,)) < jnp.linspace(0.15, 0.5, 8)
        lost, stock = wanted & (stock == 0), jnp.maximum(stock - wanted, 0)
        return sr.Step(stock, -(stock @ jnp.linspace(1.5, 0.5, 8) + 40 * lost.sum()))

    def rule(self, enough, stock):
        """Make what would run out first."""
        cover = (stock + 0.5) / jnp.linspace(0.15, 0.5, 8)
        return jnp.where(cover.min() < enough, cover.argmin(), 8)


class ReentrantLine(sr.Model):
    """Jobs pass three times through three stations. Each station picks one of its queues."""

    num_actions = 27
    objective = sr.Average()
    settings = ((),)

    def reset(self, key):
        return jnp.zeros(9)

    def step(self, key, queues, action):
        served = (jnp.arange(3)[:, None] == action // 3 ** jnp.arange(3) % 3).ravel()
        chances = jnp.array([0.16, 0.9, 0.5, 0.7, 0.4, 0.9, 0.6, 0.8, 0.6, 0.5])
        events = jax.random.uniform(key, (10,)) < chances
        done = served & (queues > 0) & events[1:]
        return sr.Step(queues - done + jnp.append(events[0], done[:-1]), -queues.sum())

    def rule(self, queues):
        """Last buffer first."""
        passes = ((queues.reshape(3, 3) > 0) * jnp.arange(3)[:, None]).max(0)
        return passes @ 3 ** jnp.arange(3)


class Fleet(sr.Model):
    """Ten machines wear at different rates, and a crew can renew one in each period."""

    num_actions = 11
    objective = sr.Discounted(0.98)
    settings = tuple(product([1.0, 1.25, 1.5, 1.75, 2.0]))

    def reset(self, key):
        return jnp.zeros(10)

    def step(self, key, wear, action):
        failing, ageing = jax.random.split(key)
        wear = wear * (jnp.arange(10) != action)
        fails = jax.random.uniform(failing, (10,)) < 0.3 * jax.nn.sigmoid(4 * (wear - 2.5))
        after = wear + jax.random.exponential(ageing, (10,)) * jnp.linspace(0.05, 0.25, 10)
        return sr.Step(after * ~fails, -(3 * (action < 10) + 20 * fails.sum() + 0.1 * wear.sum()))

    def rule(self, limit, wear):
        """Renew the most worn, past a limit."""
        return jnp.where(wear.max() > limit, wear.argmax(), 10)


class TwoEchelons(sr.Model):
    """A depot, three periods from its supplier, stocks a shop three periods away."""

    num_actions = 36
    objective = sr.Average()
    settings = tuple(product([8, 9, 10], [14, 15, 16, 17]))

    def reset(self, key):
        return jnp.full((2, 3), 2.0)  # for the depot and the shop: stock, then what is on its way

    def step(self, key, state, action):
        ordered, asked = jnp.divmod(action, 6)
        shipped, demand = jnp.minimum(asked, state[0, 0]), jax.random.poisson(key, 2.0)
        left = state[:, 0] - jnp.array([shipped, jnp.minimum(demand, state[1, 0])])
        cost = 0.4 * left[0] + left[1] + 9 * jnp.maximum(demand - state[1, 0], 0)
        after = jnp.column_stack([state[:, 1:], jnp.array([ordered, shipped])])
        return sr.Step(after.at[:, 0].add(left), -cost)

    def rule(self, shop, chain, state):
        """Echelon base-stock."""
        gaps = jnp.array([chain - state.sum(), shop - state[1].sum()])
        return (gaps.clip(0, 5) @ jnp.array([6, 1])).astype(int)


class Airline(sr.Model):
    """Accept or refuse requests for two of six flights, at a random fare, over 60 periods."""

    num_actions = 2
    objective = sr.FiniteHorizon(60)
    settings = tuple(product([0.8, 1.0, 1.2, 1.4, 1.6]))

    def reset(self, key):
        return self.request(key, jnp.array([6.0, 8, 10, 6, 8, 10]))

    def request(self, key, seats):
        route, price = jax.random.split(key)
        legs = jax.nn.one_hot(jax.random.randint(route, (2,), 0, 3), 3).ravel()
        return {"seats": seats, "legs": legs, "fare": jax.random.exponential(price) + 0.2}

    def allowed(self, state):
        return jnp.array([True, (state["seats"] >= state["legs"]).all()])

    def step(self, key, state, action):
        after = self.request(key, state["seats"] - action * state["legs"])
        return sr.Step(after, action * state["fare"])

    def rule(self, least, state):
        """A fixed least fare."""
        return (self.allowed(state)[1] & (state["fare"] > least)).astype(int)


MODELS = DualSourcing, Lots, ReentrantLine, Fleet, TwoEchelons, Airline


def row(model, seeds):
    rules = {str(setting): partial(model.rule, *setting) for setting in model.settings}
    policies, seconds = {"rule": rules[sr.compare(model, rules, 99, steps=100_000).highest]}, []
    for seed in seeds:
        began = time.process_time()
        policies[str(seed)] = sr.plan(model, seed=seed).policy
        seconds.append(time.process_time() - began)
    values = sr.compare(model, policies, 100, steps=250_000)
    gains = [values.difference(str(seed), "rule") for seed in seeds]
    cells = ", ".join(f"{gain.mean:+.3f} ± {gain.high - gain.mean:.3f}" for gain in gains)
    name = model.rule.__doc__.removesuffix(".")
    value, slowest = values["rule"].mean, max(seconds)
    return f"| {type(model).__name__} | {name} | {value:.3f} | {cells} | {slowest:.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    print("| Model | Rule | Its value | Our gain on it, by seed (95%) | CPU seconds |")
    for kind in MODELS:
        if kind.__name__ in options.names or not options.names:
            print(row(kind(), options.seeds), flush=True)
