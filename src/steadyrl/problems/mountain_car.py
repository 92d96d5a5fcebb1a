"""Moore's mountain car, with the dynamics and limits of Gymnasium's MountainCar-v0."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Episodic

_LEFT, _GOAL, _RIGHT, _TOP_SPEED = -1.2, 0.5, 0.6, 0.07
_FORCE, _GRAVITY = 0.001, 0.0025


class MountainCar(Model):
    """Rock a weak car out of a valley in few steps. The state is its position and velocity."""

    num_actions = 3
    action_values = ("left", "coast", "right")
    objective = Episodic(200)

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def sample_state(self, key: PRNGKeyArray) -> Array:
        low, high = jnp.array([_LEFT, -_TOP_SPEED]), jnp.array([_GOAL, _TOP_SPEED])
        return jax.random.uniform(key, (2,), minval=low, maxval=high)

    def step(self, key: PRNGKeyArray, state: Array, action: Array) -> Step:
        position, velocity = state
        velocity += (action - 1) * _FORCE - jnp.cos(3 * position) * _GRAVITY
        velocity = jnp.clip(velocity, -_TOP_SPEED, _TOP_SPEED)
        position = jnp.clip(position + velocity, _LEFT, _RIGHT)
        velocity = jnp.where((position == _LEFT) & (velocity < 0), 0.0, velocity)
        return Step(jnp.array([position, velocity]), -1.0, (position >= _GOAL) & (velocity >= 0))
