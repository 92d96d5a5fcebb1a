"""The cart and pole, with the dynamics and limits of Gymnasium's CartPole-v1."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Episodic

_GRAVITY, _FORCE, _TICK = 9.8, 10.0, 0.02
_POLE_MASS, _TOTAL_MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
_TRACK_END, _FALLEN = 2.4, math.radians(12)


class Cartpole(Model):
    """Keep a pole upright on a cart. The state is position, speed, angle and angular speed."""

    num_actions = 2
    action_values = ("left", "right")
    objective = Episodic(500)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (_FORCE * (2 * action - 1) + _POLE_MASS * _HALF_LENGTH * spin**2 * sin) / _TOTAL_MASS
        inertia = _HALF_LENGTH * (4 / 3 - _POLE_MASS * cos**2 / _TOTAL_MASS)
        spin_rate = (_GRAVITY * sin - cos * push) / inertia
        speed_rate = push - _POLE_MASS * _HALF_LENGTH * spin_rate * cos / _TOTAL_MASS
        state = state + _TICK * jnp.array([speed, speed_rate, spin, spin_rate])
        return Step(state, 1.0, (abs(state[0]) > _TRACK_END) | (abs(state[2]) > _FALLEN))
