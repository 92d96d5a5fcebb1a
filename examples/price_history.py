"""Trade a battery on two years of hourly prices, and test it on a third. The prices are made up."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.signal import lfilter

import steadyrl as sr


class Battery(sr.Model):
    """It holds 4 MWh, and each MWh in or out costs 4. The controller does not see the row."""

    prices: jax.Array
    action_space = sr.Integers(-1, 1)
    objective = sr.Average()
    hidden_state = False  # the hour and the price say all that matters

    def reset(self, key):
        return {"row": jax.random.randint(key, (), 0, len(self.prices)), "charge": 0}

    def observe(self, state):
        row = state["row"]
        return {"charge": state["charge"], "hour": row % 24, "price": self.prices[row]}

    def features(self, seen):
        angle = 2 * jnp.pi * seen["hour"] / 24
        return [seen["charge"], jnp.sin(angle), jnp.cos(angle), jnp.log(seen["price"])]

    def allowed(self, seen):
        return -seen["charge"], 4 - seen["charge"]

    def step(self, key, state, bought):
        after = {"row": (state["row"] + 1) % len(self.prices), "charge": state["charge"] + bought}
        return sr.Step(after, -bought * self.prices[state["row"]] - 4 * abs(bought))


def timetable(seen):
    """Buy for four hours at night, and sell for four in the evening."""
    wanted = 1 * (abs(seen["hour"] - 5.5) < 2) - 1 * (abs(seen["hour"] - 17.5) < 2)
    return jnp.clip(wanted, -seen["charge"], 4 - seen["charge"])


def with_foresight(prices):
    """The most that any policy could earn in an hour."""
    values = np.zeros(5)
    for price in prices[::-1]:
        near = np.pad(values, 1, constant_values=-np.inf)
        values = np.max([near[:-2] + price - 4, values, near[2:] - price - 4], 0)
    return values[0] / len(prices)


hours = np.arange(3 * 8760)
shocks = lfilter([0.1], [1, -0.9], np.random.default_rng(0).normal(size=len(hours)))
past, held_out = np.split((50 - 15 * np.sin(2 * np.pi * hours / 24)) * np.exp(shocks), [2 * 8760])

policy = sr.plan(Battery(past)).policy
print(sr.compare(Battery(held_out), {"planned": policy, "timetable": timetable}))
print(f"with perfect foresight: {with_foresight(held_out):.3f}")
