"""The default planner on problems whose optimal rule theory gives.

    python -m benchmarks.theory [NAME ...] [--seeds 0 1 2] [--method Auto]

The loss is a paired difference from that rule, under noise that planning never saw.
"""

import argparse
import time
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import steadyrl as sr


class Liquidation(sr.Model):
    """Sell a position within 20 periods, against price impact and risk (Almgren and Chriss)."""

    action_space = sr.Reals(0, 1000)
    objective = sr.FiniteHorizon(20)

    def reset(self, key):
        return {"held": jax.random.uniform(key, minval=50, maxval=150), "left": 20}

    def allowed(self, state):
        return state["held"] * (state["left"] == 1), state["held"]

    def step(self, key, state, sold):
        held = state["held"] - sold
        cost = sold**2 + 0.02 * held**2 + 0.2 * held * jax.random.normal(key)
        return sr.Step({"held": held, "left": state["left"] - 1}, -cost)

    def best(self, state):
        rate = np.arccosh(1.01)
        kept = jnp.sinh(rate * (state["left"] - 1)) / jnp.sinh(rate * state["left"])
        return state["held"] * (1 - kept)


class Pandora(sr.Model):
    """Open boxes at a cost, and stop with the best prize so far (Weitzman)."""

    num_actions = 7
    objective = sr.Episodic(7)
    sizes = np.array([4.0, 6, 8, 10, 12, 14])
    costs = np.array([0.1, 0.2, 0.6, 1.0, 2.2, 3.0])

    def reset(self, key):
        return {"prize": 0.0, "shut": jnp.ones(6, bool)}

    def allowed(self, state):
        return jnp.append(state["shut"], True)

    def step(self, key, state, action):
        chosen = jnp.arange(6) == action
        prize = jnp.maximum(state["prize"], chosen @ self.sizes * jax.random.uniform(key))
        reward = jnp.where(action == 6, state["prize"], -(chosen @ self.costs))
        return sr.Step({"prize": prize, "shut": state["shut"] & ~chosen}, reward, action == 6)

    def best(self, state):
        indices = self.sizes - np.sqrt(2 * self.sizes * self.costs)
        return jnp.append(jnp.where(state["shut"], indices, -1), state["prize"]).argmax()


class Scheduling(sr.Model):
    """Order six jobs of random weight and length, for the least weighted waiting (Smith)."""

    num_actions = 6
    objective = sr.FiniteHorizon(6)

    def reset(self, key):
        weights, lengths = jax.random.uniform(key, (2, 6), minval=0.2, maxval=2)
        return {"weights": weights, "lengths": lengths}

    def allowed(self, jobs):
        return jobs["weights"] > 0

    def step(self, key, jobs, action):
        cost = jobs["weights"].sum() * jobs["lengths"][action] * jax.random.exponential(key)
        return sr.Step(jax.tree.map(lambda part: part.at[action].set(0), jobs), -cost)

    def best(self, jobs):
        return (jobs["weights"] / (jobs["lengths"] + 1e-9)).argmax()


class Routing(sr.Model):
    """Send each arrival to one of six equal queues, at a load of 0.85. The shortest is best."""

    num_actions = 6
    objective = sr.Average()

    def reset(self, key):
        return jnp.zeros(6, int)

    def step(self, key, queues, action):
        event = jnp.floor(jax.random.uniform(key) * 6 * 1.85)
        change = (event >= 6) * (jnp.arange(6) == action) - 1 * (jnp.arange(6) == event)
        return sr.Step(jnp.maximum(queues + change, 0), -queues.sum())

    def best(self, queues):
        return queues.argmin()


class Growth(sr.Model):
    """Three economies with logarithmic utility each save a fixed share (Brock and Mirman)."""

    action_space = sr.Reals(0, 100, shape=3)
    objective = sr.Discounted(0.95)
    powers = np.array([0.3, 0.5, 0.7])

    def reset(self, key):
        return jnp.full(3, 0.5)

    def allowed(self, output):
        return 0.01 * output, 0.99 * output

    def step(self, key, output, saved):
        after = jnp.exp(0.2 * jax.random.normal(key, (3,))) * saved**self.powers
        return sr.Step(after, jnp.log(output - saved).sum())

    def best(self, output):
        return 0.95 * self.powers * output


class FixedCost(sr.Model):
    """Order any real amount, at a fixed cost, against exponential demand (Scarf; Iglehart)."""

    action_space = sr.Reals(0, 30)
    objective = sr.Average()

    def reset(self, key):
        return 0.0

    def step(self, key, stock, order):
        left = stock + order - jax.random.exponential(key)
        return sr.Step(left, -20 * (order > 0) - jnp.maximum(left, -19 * left))

    def best(self, stock):
        reorder = np.log(20 / (1 + 40**0.5))
        return jnp.minimum(reorder + 40**0.5 - stock, 30) * (stock < reorder)


class Kelly(sr.Model):
    """Stake a share of wealth on each of four bets in turn, whose odds are shown."""

    action_space = sr.Reals(0, 0.95, shape=4)
    objective = sr.Average()

    def reset(self, key):
        return jax.random.uniform(key, (4,), minval=0.3, maxval=0.85)

    def step(self, key, odds, stakes):
        luck, fresh = jax.random.split(key)
        signs = jnp.where(jax.random.uniform(luck, (4,)) < odds, 1, -1)
        return sr.Step(self.reset(fresh), jnp.log1p(signs * stakes).sum())

    def best(self, odds):
        return jnp.maximum(2 * odds - 1, 0)


class Forecast(sr.Model):
    """Order hundreds of units against a moving forecast. The newsvendor's level is in reach."""

    action_space = sr.Integers(0, 1000, shape=2)
    objective = sr.Discounted(0.99)

    def reset(self, key):
        return {"stock": jnp.zeros(2), "forecast": jnp.full(2, 300.0)}

    def step(self, key, state, orders):
        error, news = jax.random.normal(key, (2, 2))
        left = state["stock"] + orders - jnp.round(state["forecast"] + 30 * error)
        after = {"stock": left, "forecast": 30 + 0.9 * state["forecast"] + 15 * news}
        return sr.Step(after, -jnp.maximum(left, -4 * left).sum())

    def best(self, state):
        level = jnp.round(state["forecast"] + 30 * stats.norm.ppf(0.8))
        return jnp.clip(level - state["stock"], 0, 1000)


class Assignment(sr.Model):
    """Give each of 12 arriving jobs to a free worker (Derman, Lieberman and Ross)."""

    num_actions = 12
    objective = sr.FiniteHorizon(12)

    def reset(self, key):
        return {"free": jnp.ones(12, bool), "job": jax.random.uniform(key)}

    def allowed(self, state):
        return state["free"]

    def step(self, key, state, worker):
        after = {"free": state["free"].at[worker].set(False), "job": jax.random.uniform(key)}
        return sr.Step(after, state["job"] * worker**2)

    def best(self, state, time):
        rank = (state["job"] > jnp.asarray(_assignment_thresholds())[11 - time]).sum()
        return (state["free"].cumsum() > rank).argmax()


@cache
def _assignment_thresholds():
    """By the number of jobs that follow: the expected job of each of their workers."""
    table = np.full((12, 12), np.inf)
    for count in range(1, 12):
        edges = np.r_[0, table[count - 1, : count - 1], 1]
        low, high = edges[:-1], edges[1:]
        table[count, :count] = low**2 + (high**2 - low**2) / 2 + high * (1 - high)
    return table


class Filtering(sr.Model):
    """Hold a level at 0 that is seen through noise. Kalman's estimate is for the rule alone."""

    action_space = sr.Reals(-5, 5)
    objective = sr.Average()
    hidden_state = True

    def reset(self, key):
        return {"level": 0.0, "reading": 0.0, "estimate": 0.0}

    def observe(self, state):
        return state["reading"]

    def step(self, key, state, push):
        shock, error = jax.random.normal(key, (2,))
        level, guess = state["level"] + push + shock, state["estimate"] + push
        reading = level + 2**0.5 * error
        after = {"level": level, "reading": reading, "estimate": (guess + reading) / 2}
        return sr.Step(after, -(state["level"] ** 2) - 2 * push**2)

    def best(self, estimate):
        return -estimate / 2


class Informed(Filtering):
    def observe(self, state):
        return state["estimate"]


class Burglar(sr.Model):
    """Five gangs each retire with their loot, or risk it all on one more job (Ross)."""

    action_space = sr.Choice(2, shape=5)
    objective = sr.Average()
    safety = np.linspace(0.7, 0.9, 5)

    def reset(self, key):
        return jnp.zeros(5)

    def step(self, key, loot, retires):
        luck, take = jax.random.uniform(key, (2, 5))
        after = (loot - jnp.log1p(-take)) * (luck < self.safety) * (1 - retires)
        return sr.Step(after, loot @ retires)

    def best(self, loot):
        return 1 * (loot > _burglar_thresholds())


@cache
def _burglar_thresholds():
    """By relative value iteration on a grid of loot."""
    loot, found = np.linspace(0, 40, 2001), []
    takes = np.diff(stats.expon.cdf(np.append(0, loot + 0.01)))
    for safety in Burglar.safety:
        values = np.zeros_like(loot)
        for _ in range(200):
            later = np.correlate(np.append(values, values[-1] + loot[1:]), takes)
            going = safety * later
            values = (values + np.maximum(going, loot) - going[0]) / 2
        found.append(loot[np.argmax(loot > going)])
    return np.array(found)


class Erlang(sr.Model):
    """Admit calls of four classes to 30 lines, as two signals of no use drift by (Miller)."""

    action_space = sr.Choice(2, shape=4)
    objective = sr.Average()
    fares = np.array([1.0, 2, 4, 8])

    def reset(self, key):
        return {"busy": 20, "signals": jnp.zeros(2)}

    def allowed(self, state):
        return jnp.array([True, state["busy"] < 30])

    def step(self, key, state, admits):
        event, *news = jax.random.uniform(key, (3,))
        admitted = (jnp.floor(event * 80 / 12.5) == jnp.arange(4)) * admits
        busy = state["busy"] + admitted.sum() - (80 * (1 - event) < state["busy"])
        signals = 0.9 * state["signals"] + jnp.array(news)
        return sr.Step({"busy": busy, "signals": signals}, admitted @ self.fares)

    def best(self, state):
        return 1 * (self.fares > jnp.asarray(_erlang_prices())[state["busy"]])


@cache
def _erlang_prices():
    """What one more busy line costs, by relative value iteration."""
    busy, values = np.arange(31), np.zeros(31)
    for _ in range(5000):
        prices = np.append(-np.diff(values), np.inf)
        gains = 12.5 * np.maximum(Erlang.fares - prices[:, None], 0).sum(1)
        values = values + (gains + busy * np.append(0, prices[:-1])) / 80
    return prices


FIRST = [Liquidation, Pandora, Scheduling, Routing, Growth, FixedCost]
SECOND = [Kelly, Forecast, Assignment, Filtering, Burglar, Erlang]


def loss(model, policy):
    """The share of the optimal value that a policy loses, and its 95% margin."""
    informed = Informed() if isinstance(model, Filtering) else model
    ours, best = (
        sr.compare(seen, {"it": rule}, 10**6, steps=2**22)
        for seen, rule in ((model, policy), (informed, model.best))
    )
    count = min(len(side.returns["it"].values) for side in (ours, best))
    gaps = best.returns["it"].values[:count] - ours.returns["it"].values[:count]
    return np.array([gaps.mean(), 2 * stats.sem(gaps)]) / abs(best["it"].mean)


def main():
    models = {model.__name__: model() for model in FIRST + SECOND}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(models))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--method", default="Auto")
    options = parser.parse_args()
    for name in options.names:
        for seed in options.seeds:
            began = time.process_time()
            result = sr.plan(models[name], getattr(sr, options.method)(), seed=seed)
            seconds, (lost, margin) = time.process_time() - began, loss(models[name], result.policy)
            rounds = " ".join(f"{past.value.mean:.5g}" for past in result.history if past.value)
            print(
                f"{name}, seed {seed}: {type(result.method).__name__} loses {lost:.2%} ± "
                f"{margin:.2%} in {seconds:.0f} CPU seconds. Rounds: {rounds}",
                flush=True,
            )


if __name__ == "__main__":
    main()
