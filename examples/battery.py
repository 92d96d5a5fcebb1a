"""Trade electricity with a battery, at a price that drifts back to its mean."""

import jax
import jax.numpy as jnp

import steadyrl as sr


class Battery(sr.Model):
    capacity: int = 10
    efficiency: float = 0.9
    mean_price: float = 50.0
    persistence: float = 0.9
    volatility: float = 8.0

    num_actions = 5
    action_values = (-2, -1, 0, 1, 2)  # units bought
    objective = sr.Discounted(0.98)

    def reset(self, key):
        return {"charge": 0, "price": self.mean_price}

    def allowed(self, observation):
        after = observation["charge"] + jnp.array(self.action_values)
        return (after >= 0) & (after <= self.capacity)

    def step(self, key, state, action):
        bought, price = action - 2, state["price"]
        paid = price * bought * jnp.where(bought > 0, 1, self.efficiency)
        expected = self.mean_price + self.persistence * (price - self.mean_price)
        price = expected + self.volatility * jax.random.normal(key)
        return sr.Step({"charge": state["charge"] + bought, "price": price}, -paid)


if __name__ == "__main__":
    result = sr.plan(Battery())
    print(result.value)
    result.plot().savefig("battery.png")
