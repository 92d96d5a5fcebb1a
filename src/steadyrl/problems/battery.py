"""A battery that trades on a price with a daily cycle."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Average
from ..spaces import Reals
from .fields import require_positive

HOURS = 24
# The price is a mean, a daily wave and a shock of unit variance, which keeps this much an hour.
MEAN_PRICE, WAVE, SHOCK, MEMORY = 50.0, 20.0, 10.0, 0.8


class Battery(Model):
    """Buy or sell up to 1 MWh an hour, with room for `capacity`.

    A trade of u costs `wear` × u², so the best one is often neither nothing nor the most.
    """

    capacity: float = 4.0
    wear: float = 10.0

    objective = Average()
    action_space = Reals(-1, 1)

    def __check_init__(self) -> None:
        require_positive(capacity=self.capacity, wear=self.wear)

    def reset(self, key: PRNGKeyArray) -> dict[str, Array]:
        return {"charge": jnp.zeros(()), "hour": jnp.array(0), "shock": jax.random.normal(key)}

    def features(self, state: dict[str, Array]) -> Array:
        angle = 2 * jnp.pi * state["hour"] / HOURS
        return jnp.array([state["charge"], state["shock"], jnp.sin(angle), jnp.cos(angle)])

    def allowed(self, state: dict[str, Array]) -> tuple[Array, Array]:
        return -state["charge"], self.capacity - state["charge"]

    def price(self, state: dict[str, Array]) -> Array:
        return (
            MEAN_PRICE + WAVE * jnp.sin(2 * jnp.pi * state["hour"] / HOURS) + SHOCK * state["shock"]
        )

    def step(self, key: PRNGKeyArray, state: dict[str, Array], action: Array) -> Step:
        after = {
            "charge": state["charge"] + action,
            "hour": (state["hour"] + 1) % HOURS,
            "shock": MEMORY * state["shock"] + (1 - MEMORY**2) ** 0.5 * jax.random.normal(key),
        }
        return Step(after, -self.price(state) * action - self.wear * action**2)
