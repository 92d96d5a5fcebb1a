"""Recent experience, kept as short stretches of consecutive steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .task import Task, Transition

# A stretch is long enough for a trace to decay along it, and a block has at least this many.
STRETCH, STRETCHES = 25, 8
# About 5,000 steps: varied enough not to be learned by heart, and still near the current policy.
_KEPT_BLOCKS = 24
# From one block to the next, batches hop this far round the ring, with which it shares no factor.
# Neighbouring stretches have similar gradients, which SMD would take for a reason to raise gains.
_HOP = 7
# Between the batches of one block they turn by this share of the ring. No share repeats less.
_GOLDEN = 0.618034


class Experience(NamedTuple):
    steps: Transition
    log_probability: Array  # of each choice, when it was made


class Replay(NamedTuple):
    """A ring of blocks. Its arrays have the leading axes (block, stretch, step)."""

    kept: Experience
    newest: Array
    filled: Array

    @classmethod
    def empty(cls, task: Task, block_steps: int) -> "Replay":
        shape = (_KEPT_BLOCKS, block_steps // STRETCH, STRETCH)
        kept = Experience(task.blank(shape), jnp.zeros(shape))
        return cls(kept, jnp.full((), -1, int), jnp.zeros((), int))

    def including(self, block: Experience) -> "Replay":
        """Overwrite the oldest block with one whose leading axes are (tick, lane)."""
        newest = (self.newest + 1) % _KEPT_BLOCKS

        def write(kept: Array, new: Array) -> Array:
            stretches = new.swapaxes(0, 1).reshape(kept.shape[1:]).astype(kept.dtype)
            return jax.lax.dynamic_update_index_in_dim(kept, stretches, newest, 0)

        kept = jax.tree.map(write, self.kept, block)
        return Replay(kept, newest, jnp.minimum(self.filled + 1, _KEPT_BLOCKS))

    def batch(self, number: Array) -> Experience:
        """A block's worth of stretches of all ages, one after another on a single axis.

        Taking batch 0 after each block uses every stretch exactly once.
        """
        places = jnp.arange(self.kept.log_probability.shape[1])
        shares = (places / len(places) + _GOLDEN * number) % 1
        blocks = (_HOP * self.newest + (shares * self.filled).astype(int)) % self.filled
        size = len(places) * STRETCH
        return jax.tree.map(lambda x: x[blocks, places].reshape(size, *x.shape[3:]), self.kept)


def advantages(errors: Array, decays: Array, weights: Array) -> Array:
    """V-trace (Espeholt et al. 2018) along each stretch: Aₜ = errorₜ + decayₜ weightₜ₊₁ Aₜ₊₁."""

    def earlier(later: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        error, decay, weight = step
        advantage = error + decay * later
        return weight * advantage, advantage

    steps = tuple(part.reshape(-1, STRETCH).T for part in (errors, decays, weights))
    return jax.lax.scan(earlier, jnp.zeros_like(steps[0][0]), steps, reverse=True)[1].T.ravel()
