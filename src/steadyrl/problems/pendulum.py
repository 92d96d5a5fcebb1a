"""The pendulum swing-up, with the dynamics and limits of Gymnasium's Pendulum-v1."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Episodic

_GRAVITY, _TICK, _TOP_SPEED, _TOP_TORQUE = 10.0, 0.05, 8.0, 2.0


class Pendulum(Model):
    """Swing a pendulum up and hold it there, with a weak continuous torque.

    The state is the angle from upright and its speed. The features are Gymnasium's observation.
    """

    action_bounds = (-_TOP_TORQUE, _TOP_TORQUE)
    objective = Episodic(200)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array([jnp.pi, 1.0]) * jax.random.uniform(key, (2,), minval=-1, maxval=1)

    def features(self, observation: Array) -> Array:
        angle, speed = observation
        return jnp.array([jnp.cos(angle), jnp.sin(angle), speed])

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        angle, speed = state
        torque = jnp.clip(action, -_TOP_TORQUE, _TOP_TORQUE)
        tilt = (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
        cost = tilt**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed += _TICK * (1.5 * _GRAVITY * jnp.sin(angle) + 3 * torque)
        speed = jnp.clip(speed, -_TOP_SPEED, _TOP_SPEED)
        return Step(jnp.array([angle + _TICK * speed, speed]), -cost)
