"""Problems written as a new user would: `reset`, `step` and `allowed`, and no other help."""

import jax
import jax.numpy as jnp
import numpy as np

import steadyrl as sr
from examples.battery import Battery
from examples.machine import Machine
from examples.queue_control import TwoQueues

__all__ = ["Battery", "Fishery", "Lake", "Machine", "Seats", "TwoQueues"]

LAKE = "SFFFFFFF FFFFFFFF FFFHFFFF FFFFFHFF FFFHFFFF FHHFFFHF FHFFHFHF FFFHFFFG".replace(" ", "")


class Lake(sr.Model):
    """Gymnasium's slippery FrozenLake 8×8, with the state as one integer."""

    num_actions = 4
    objective = sr.Discounted(0.99)

    def reset(self, key):
        return 0

    def step(self, key, cell, action):
        heading = (action + jax.random.randint(key, (), -1, 2)) % 4
        row = jnp.clip(cell // 8 + jnp.array([0, 1, 0, -1])[heading], 0, 7)
        column = jnp.clip(cell % 8 + jnp.array([-1, 0, 1, 0])[heading], 0, 7)
        cell = 8 * row + column
        return sr.Step(cell, cell == 63, jnp.array([tile in "HG" for tile in LAKE])[cell])


class Fishery(sr.Model):
    """Harvest a share of a stock that grows at a noisy rate, and collapses when it is thin."""

    num_actions = 11
    objective = sr.Discounted(0.97)

    def reset(self, key):
        return 400.0

    def step(self, key, stock, action):
        catch = 0.06 * action * stock
        left = stock - catch
        grown = left * jnp.exp(0.8 * (1 - left / 1000) * (left - 150) / (left + 150))
        after = grown * jnp.exp(0.2 * jax.random.normal(key))
        return sr.Step(after, catch - 0.001 * catch**2, after < 20)


class Seats(sr.Model):
    """Price the seats of a flight over 30 days, while the market's mood drifts."""

    num_actions = 8
    objective = sr.FiniteHorizon(30)
    prices = np.linspace(60, 270, 8)

    def reset(self, key):
        return {"seats": 40, "mood": 0.0}

    def step(self, key, state, action):
        demand_key, mood_key = jax.random.split(key)
        price = jnp.asarray(self.prices)[action]
        rate = 6 * jnp.exp(state["mood"] - price / 100)
        sold = jnp.minimum(jax.random.poisson(demand_key, rate), state["seats"])
        mood = 0.8 * state["mood"] + 0.25 * jax.random.normal(mood_key)
        seats = state["seats"] - sold
        return sr.Step({"seats": seats, "mood": mood}, price * sold, seats == 0)
