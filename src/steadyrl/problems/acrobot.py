"""Sutton's acrobot, with the dynamics and limits of Gymnasium's Acrobot-v1."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Episodic

_GRAVITY, _TICK = 9.8, 0.2
_TOP_SPEEDS = (4 * math.pi, 9 * math.pi)


class Acrobot(Model):
    """Swing a two-link arm above a line, by a torque at its elbow.

    The state is the two angles and their speeds. The features are Gymnasium's observation.
    """

    num_actions = 3
    action_values = (-1, 0, 1)
    objective = Episodic(500)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def features(self, observation: Array) -> Array:
        angles, speeds = observation[:2], observation[2:]
        return jnp.append(jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1), speeds)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        state = _runge_kutta(state, action - 1.0)
        angles = (state[:2] + jnp.pi) % (2 * jnp.pi) - jnp.pi
        speeds = jnp.clip(state[2:], -jnp.array(_TOP_SPEEDS), jnp.array(_TOP_SPEEDS))
        above = -jnp.cos(angles[0]) - jnp.cos(angles.sum()) > 1
        return Step(jnp.append(angles, speeds), jnp.where(above, 0.0, -1.0), above)


def _runge_kutta(state: Array, torque: Array) -> Array:
    first = _rates(state, torque)
    second = _rates(state + _TICK / 2 * first, torque)
    third = _rates(state + _TICK / 2 * second, torque)
    fourth = _rates(state + _TICK * third, torque)
    return state + _TICK / 6 * (first + 2 * second + 2 * third + fourth)


def _rates(state: Array, torque: Array) -> Array:
    """The equations of motion, for links of unit mass, length and moment of inertia."""
    shoulder, elbow, shoulder_speed, elbow_speed = state
    sin, cos = jnp.sin(elbow), jnp.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + cos / 2
    elbow_load = _GRAVITY / 2 * jnp.sin(shoulder + elbow)
    shoulder_load = (
        1.5 * _GRAVITY * jnp.sin(shoulder)
        - sin * elbow_speed * (elbow_speed / 2 + shoulder_speed)
        + elbow_load
    )
    elbow_rate = (
        torque + coupling / inertia * shoulder_load - sin / 2 * shoulder_speed**2 - elbow_load
    ) / (1.25 - coupling**2 / inertia)
    shoulder_rate = -(coupling * elbow_rate + shoulder_load) / inertia
    return jnp.array([shoulder_speed, elbow_speed, shoulder_rate, elbow_rate])
