"""Puck World (Baxter, Bartlett and Weaver 2001), reconstructed from its description."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from ..model import Model, Step
from ..objectives import Average

_NEAR_WALL, _FAR_WALL = 1.0, 99.0  # for the centre of a unit puck in a 100 × 100 arena
_FORCE, _DRAG, _BOUNCE, _START_SPEED = 5.0, 0.005, -0.9, 10.0
_SUBSTEPS, _SUBSTEP = 10, 0.01
_REDRAW_EVERY = 300


class Puck(NamedTuple):
    position: Array
    velocity: Array
    target: Array
    clock: Array


class PuckWorld(Model):
    """Push a puck to a target, paying the distance. All is redrawn every 300 steps."""

    num_actions = 4
    action_values = ("left, down", "right, down", "left, up", "right, up")
    objective = Average()

    def reset(self, key: PRNGKeyArray) -> Puck:
        draws = jax.random.uniform(key, (3, 2))
        position, target = _NEAR_WALL + (_FAR_WALL - _NEAR_WALL) * draws[:2]
        return Puck(position, _START_SPEED * (2 * draws[2] - 1), target, jnp.array(0))

    def features(self, observation: Puck) -> Array:
        position, velocity, target, _ = observation
        return jnp.concatenate([position / 50 - 1, velocity / 10, (position - target) / 100])

    def step(self, key: PRNGKeyArray, state: Puck, action: Array) -> Step:
        position, velocity, target, clock = state
        force = jnp.where(action & jnp.array([1, 2]), _FORCE, -_FORCE)
        position, velocity = jax.lax.fori_loop(
            0, _SUBSTEPS, lambda _, motion: _substep(force, *motion), (position, velocity)
        )
        return Step(
            Puck(position, velocity, target, clock + 1),
            -jnp.linalg.norm(position - target),
            truncated=clock + 1 >= _REDRAW_EVERY,
        )


def _substep(force: Array, position: Array, velocity: Array) -> tuple[Array, Array]:
    velocity += _SUBSTEP * (force - _DRAG * jnp.linalg.norm(velocity) * velocity)
    free = position + _SUBSTEP * velocity
    position = jnp.clip(free, _NEAR_WALL, _FAR_WALL)
    return position, jnp.where(position == free, velocity, _BOUNCE * velocity)
